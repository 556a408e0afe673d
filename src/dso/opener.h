/* Opens other people's files as their users. Each call returns a descriptor of a regular file, or a
 * negative errno. A FIFO, a device or a file of /proc is never opened. All may block on a mount. */
#pragma once

#include "dso/credentials.h"
#include "samples/record.h"

#include <sys/stat.h>

#define ANCESTORS_MAX 3

/* Where a process has a file. */
struct mapping_place {
  uint32_t pid;                      /* 0 when there is no process to ask */
  uint32_t ancestors[ANCESTORS_MAX]; /* may outlive it and see the same files; 0 for none */
  uint64_t start, end;
};

#define ROOTS_MAX (ANCESTORS_MAX + 2)

/* The pids in whose root directories to look, in order. The last is 0, for our own. */
size_t mapping_place_roots(const struct mapping_place *place, uint32_t ret[ROOTS_MAX]);

/* The very file that was mapped, even if it has since been deleted or replaced. We find it with our
 * own rights, since the process did reach it; `user` must be able to read it. With a build-id in
 * `identity`, comparing that is left to the caller. */
int opener_open_mapped(const struct credentials *user, const struct mapping_place *place,
                       const char *path, const struct file_identity *identity, struct stat *ret);

/* A file that `user` must also be able to reach, without leaving the root directory of `root_pid`.
 */
int opener_open_path(const struct credentials *user, uint32_t root_pid, const char *path,
                     struct stat *ret);
/* The same where anyone may create files, as in /tmp. The file, and a link in its place, must
 * belong to that user or to root. */
int opener_open_own(const struct credentials *user, uint32_t root_pid, const char *path,
                    struct stat *ret);
