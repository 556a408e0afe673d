#include "cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

bool destination_is_standard_output(const char *path) {
  struct stat named, standard;
  return !path || strcmp(path, "-") == 0 ||
         (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
          named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

static int cannot_write(const char *name, int error, struct problem *problem) {
  return problem_set(problem, error, "cannot write %s: %s", name, strerror(-error));
}

static mode_t mode_for_new_file(void) {
  mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

/* `old` is NULL when there is no such file yet. */
static int open_draft(struct destination *destination, const struct stat *old) {
  if (old && access(destination->name, W_OK) < 0)
    return -errno;
  /* A symbolic link stays, and its target is replaced. */
  destination->path = old ? realpath(destination->name, NULL) : strdup(destination->name);
  if (!destination->path)
    return -errno;
  const char *slash = strrchr(destination->path, '/');
  CLEANUP_FREE char *draft = NULL;
  if (asprintf(&draft, "%.*s.cpustall-XXXXXX", slash ? (int)(slash + 1 - destination->path) : 0,
               destination->path) < 0) {
    draft = NULL;
    return -ENOMEM;
  }
  int fd = mkostemp(draft, O_CLOEXEC);
  if (fd < 0)
    return -errno;
  destination->draft = draft;
  draft = NULL;
  destination->stream = fdopen(fd, "w");
  if (!destination->stream) {
    close(fd);
    return -ENOMEM;
  }
  if (old && fchown(fd, old->st_uid, old->st_gid) < 0 && errno != EPERM && errno != EINVAL)
    return -errno;
  /* Some file systems have no modes, and the draft's own is the strictest. */
  (void)fchmod(fd, old ? old->st_mode & ACCESSPERMS : mode_for_new_file());
  return 0;
}

int destination_open(struct destination *destination, const char *path, struct problem *problem) {
  if (destination_is_standard_output(path)) {
    *destination = (struct destination){.stream = stdout, .name = "to standard output"};
    return 0;
  }
  *destination = (struct destination){.name = path};
  struct stat old;
  bool exists = stat(path, &old) == 0;
  int error;
  if (exists && !S_ISREG(old.st_mode)) {
    destination->stream = fopen(path, "we");
    error = destination->stream ? 0 : -errno;
  } else {
    error = open_draft(destination, exists ? &old : NULL);
  }
  if (error >= 0)
    return 0;
  destination_abandon(destination);
  return cannot_write(path, error, problem);
}

int destination_check(const char *path, struct problem *problem) {
  /* Opening and closing a FIFO would send its reader away. */
  struct stat status;
  if (path && stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
    return 0;
  struct destination trial;
  int error = destination_open(&trial, path, problem);
  if (error >= 0)
    destination_abandon(&trial);
  return error;
}

int destination_commit(struct destination *destination, struct problem *problem) {
  int error = fflush(destination->stream) == 0 ? 0 : -errno;
  if (error >= 0 && destination->draft) {
    if (fsync(fileno(destination->stream)) < 0 || rename(destination->draft, destination->path) < 0)
      error = -errno;
    else
      destination->draft[0] = '\0';
  }
  destination_abandon(destination);
  return error < 0 ? cannot_write(destination->name, error, problem) : 0;
}

void destination_abandon(struct destination *destination) {
  if (destination->stream && destination->stream != stdout)
    fclose(destination->stream);
  if (destination->draft && destination->draft[0])
    unlink(destination->draft);
  free(destination->draft);
  free(destination->path);
}
