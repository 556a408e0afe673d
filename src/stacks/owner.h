/* The user behind a monitored process. We may be root, so files are opened only where that user
 * could have read them, by the permission bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define OWNER_GROUPS_MAX 16

struct owner {
  uint32_t uid;
  uint32_t groups[OWNER_GROUPS_MAX];
  uint32_t group_count;
  uint64_t key;       /* equal for owners who may read the same files; 0 for root */
  uint32_t inner_pid; /* what the process calls itself, in its own pid namespace */
};

/* May read what everyone may. */
extern const struct owner owner_nobody;

int owner_read(uint32_t pid, struct owner *ret);

/* These return a descriptor of a regular file with data in it, or a negative errno. A FIFO or a
 * device is never opened. Both may block on a mount. */

/* Resolves `path`, links included, without leaving the root directory of `root_pid`, or ours
 * for 0. */
int owner_open(const struct owner *owner, uint32_t root_pid, const char *path, struct stat *ret);
/* Follows one of the links in /proc/PID to a file that the process already has. */
int owner_open_link(const struct owner *owner, const char *link, struct stat *ret);

/* Whether everyone can reach and read `file` by that path under one of `roots`, which end in 0. */
bool owner_file_is_public(const uint32_t *roots, const char *path, const struct stat *file);
