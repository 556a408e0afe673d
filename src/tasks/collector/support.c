#include "tasks/collector/support.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holder_errno, holder_cancel_state;

static void note_holder(void) {
  holder_errno = errno;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder_cancel_state);
}

void collector_lock(void) {
  pthread_mutex_lock(&lock);
  note_holder();
}

bool collector_try_lock(void) {
  if (pthread_mutex_trylock(&lock) != 0)
    return false;
  note_holder();
  return true;
}

void collector_unlock(void) {
  int cancel_state = holder_cancel_state;
  errno = holder_errno;
  pthread_mutex_unlock(&lock);
  pthread_setcancelstate(cancel_state, NULL);
}

void collector_forget_lock(void) {
  pthread_mutex_init(&lock, NULL);
}

void *collector_allocate(size_t size) {
  void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? NULL : pages;
}

/* A program that has closed its standard streams expects its next open to replace them. */
static void move_above_standard_streams(struct private_fd *file) {
  if (file->fd > STDERR_FILENO)
    return;
  int moved = fcntl(file->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  private_fd_close(file);
  file->fd = moved;
}

bool private_fd_adopt(struct private_fd *file, int fd, bool (*is_new)(int fd)) {
  file->fd = -1;
  struct stat status;
  /* In this order, so that a file which arrives in between is not the one that is remembered. */
  if (fd < 0 || fstat(fd, &status) < 0 || !is_new(fd))
    return false;
  *file = (struct private_fd){fd, status.st_dev, status.st_ino};
  move_above_standard_streams(file);
  return file->fd >= 0;
}

bool private_fd_is_ours(const struct private_fd *file) {
  struct stat status;
  return file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_dev == file->device &&
         status.st_ino == file->inode;
}

void private_fd_close(struct private_fd *file) {
  if (private_fd_is_ours(file))
    close(file->fd);
  file->fd = -1;
}
