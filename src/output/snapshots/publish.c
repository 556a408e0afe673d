#include "output/snapshots/snapshot.h"

#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

int snapshot_publish(int directory, int fd, const char *partial_name, const char *name,
                     const struct recording *recording) {
  int error = snapshot_encode(fd, recording);
  if (!error && (fsync(fd) < 0 || renameat(directory, partial_name, directory, name) < 0))
    error = -errno;
  if (error < 0)
    unlinkat(directory, partial_name, 0);
  return error;
}

int snapshot_save(const char *path, const struct recording *recording, struct problem *problem) {
  char partial[PATH_MAX];
  int error = -ENAMETOOLONG;
  if (snprintf(partial, sizeof partial, "%s.XXXXXX", path) < (int)sizeof partial) {
    CLEANUP_CLOSE int fd = mkostemp(partial, O_CLOEXEC);
    error = fd < 0 ? -errno : snapshot_publish(AT_FDCWD, fd, partial, path, recording);
  }
  return error ? problem_set(problem, error, "cannot write %s: %s", path, strerror(-error)) : 0;
}
