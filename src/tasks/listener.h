/* The socket that collectors connect to. Anyone who can reach its directory may: what a user can do
 * through it is capped, and a service needs no group to be measured. */
#pragma once

#include "base/problem.h"

#include <stdbool.h>
#include <sys/types.h>

struct listener {
  int fd; /* -1 when closed */
  const char *path;
  dev_t device;
  ino_t inode;
};

/* Replaces the socket of a daemon that died, and nothing else. `path` outlives the listener. */
int listener_open(struct listener *listener, const char *path, struct diagnosis *ret_diagnosis);
void listener_close(struct listener *listener);
/* False once the socket's file has been removed or replaced. */
bool listener_is_reachable(const struct listener *listener);
