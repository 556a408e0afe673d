#include "tasks/collector/guest.h"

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

void guest_lock(void) {
  pthread_mutex_lock(&lock);
  note_holder();
}

bool guest_try_lock(void) {
  if (pthread_mutex_trylock(&lock) != 0)
    return false;
  note_holder();
  return true;
}

void guest_unlock(void) {
  int cancel_state = holder_cancel_state;
  errno = holder_errno;
  pthread_mutex_unlock(&lock);
  pthread_setcancelstate(cancel_state, NULL);
}

void guest_forget_lock(void) {
  pthread_mutex_init(&lock, NULL);
}

void *guest_allocate(size_t size) {
  void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? NULL : pages;
}

/* A program that has closed its standard streams expects its next open to replace them. */
static int move_above_standard_streams(int fd) {
  if (fd < 0 || fd > STDERR_FILENO)
    return fd;
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  return moved;
}

bool guest_file_adopt(struct guest_file *file, int fd) {
  file->fd = -1;
  fd = move_above_standard_streams(fd);
  if (fd < 0)
    return false;
  struct stat status;
  if (fstat(fd, &status) < 0) {
    close(fd);
    return false;
  }
  *file = (struct guest_file){fd, status.st_dev, status.st_ino};
  return true;
}

bool guest_file_is_ours(const struct guest_file *file) {
  struct stat status;
  return file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_dev == file->device &&
         status.st_ino == file->inode;
}

void guest_file_close(struct guest_file *file) {
  if (guest_file_is_ours(file))
    close(file->fd);
  file->fd = -1;
}
