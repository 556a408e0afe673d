/* The service that a cgroup belongs to: the container that holds it, or else the innermost systemd
 * unit, or else the cgroup itself. */
#pragma once

#include <stddef.h>

#define SERVICE_NAME_SIZE 256

/* How much of the path is the service's own cgroup. */
size_t service_path_length(const char *cgroup);
/* May read this host's files, for the name of a container. */
void service_name(const char *cgroup, char ret[SERVICE_NAME_SIZE]);
