/* Finds a container's name in the files that Kubernetes, Docker and Podman keep on this host. An id
 * is 256 random bits, so a snapshot from another host finds no name rather than a wrong one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_ID_LENGTH 64

/* `id` begins with that many hex digits. */
bool container_find_name(const char *id, char *ret, size_t size);
