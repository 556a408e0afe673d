#include "tasks/listener.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_KIND (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

/* A directory that is already there keeps its mode: that is how an operator limits who connects. */
static int make_directory(struct sockaddr_un address) {
  const char *directory = dirname(address.sun_path);
  if (mkdir(directory, 0755) < 0)
    return errno == EEXIST ? 0 : -errno;
  return fchmodat(AT_FDCWD, directory, 0755, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int remove_if_abandoned(const struct sockaddr_un *address) {
  struct stat status;
  if (lstat(address->sun_path, &status) < 0)
    return 0;
  if (!S_ISSOCK(status.st_mode))
    return -EEXIST;
  CLEANUP_CLOSE int probe = socket(AF_UNIX, SOCKET_KIND, 0);
  if (probe < 0)
    return -errno;
  if (connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 ||
      errno != ECONNREFUSED)
    return -EADDRINUSE;
  return unlink(address->sun_path) < 0 ? -errno : 0;
}

static int start_listening(struct listener *listener) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (!*listener->path || strlen(listener->path) >= sizeof address.sun_path)
    return -ENAMETOOLONG;
  memcpy(address.sun_path, listener->path, strlen(listener->path) + 1);
  int error = make_directory(address);
  if (error == 0)
    error = remove_if_abandoned(&address);
  if (error < 0)
    return error;
  listener->fd = descriptor_move_high(socket(AF_UNIX, SOCKET_KIND, 0));
  if (listener->fd < 0)
    return listener->fd;
  struct stat status;
  if (bind(listener->fd, (struct sockaddr *)&address, sizeof address) < 0 ||
      lstat(listener->path, &status) < 0)
    return -errno;
  listener->device = status.st_dev;
  listener->inode = status.st_ino;
  if (fchmodat(AT_FDCWD, listener->path, 0666, AT_SYMLINK_NOFOLLOW) < 0 ||
      listen(listener->fd, SOMAXCONN) < 0)
    return -errno;
  return 0;
}

static void explain(const char *path, int error, struct diagnosis *ret) {
  diagnosis_set(ret, FEATURE_BROKEN, "cannot listen on \"%s\": %s", path, strerror(-error));
  if (error == -EADDRINUSE)
    diagnosis_set_remedy(ret, "another process listens there; stop it, or set another Socket");
  else if (error == -EEXIST)
    diagnosis_set_remedy(ret, "that file is not a socket; remove it, or set another Socket");
  else if (error == -ENAMETOOLONG)
    diagnosis_set_remedy(ret, "give Socket a path of 1 to 107 bytes");
  else if (error == -EACCES || error == -EROFS || error == -ENOENT)
    diagnosis_set_remedy(ret, "create its directory and let collectd's user write to it");
}

int listener_open(struct listener *listener, const char *path, struct diagnosis *ret_diagnosis) {
  *listener = (struct listener){.fd = -1, .path = path};
  int error = start_listening(listener);
  if (error < 0) {
    listener_close(listener);
    explain(path, error, ret_diagnosis);
    return error;
  }
  diagnosis_set(ret_diagnosis, FEATURE_WORKING, "listening on %s for ITT programs", path);
  return 0;
}

bool listener_is_reachable(const struct listener *listener) {
  struct stat status;
  return listener->fd >= 0 && lstat(listener->path, &status) == 0 &&
         status.st_dev == listener->device && status.st_ino == listener->inode;
}

void listener_close(struct listener *listener) {
  if (listener_is_reachable(listener))
    unlink(listener->path);
  cleanup_close(&listener->fd);
}
