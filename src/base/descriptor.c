#include "base/descriptor.h"

#include "base/util.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/select.h>

#define LIMIT_STEP 256

static pthread_mutex_t limit_mutex = PTHREAD_MUTEX_INITIALIZER;
static rlim_t original_limit; /* 0 until it is first raised */

size_t descriptors_limit(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_max : FD_SETSIZE;
}

static size_t first_high_number(void) {
  return SMALLER(descriptors_limit() / 2, (size_t)FD_SETSIZE);
}

size_t descriptors_left(void) {
  size_t first = first_high_number();
  size_t left = descriptors_limit() - first;
  DIR *directory = opendir("/proc/self/fd");
  if (!directory)
    return left;
  for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
    if (left > 0 && strtoul(entry->d_name, NULL, 10) >= first)
      left--;
  closedir(directory);
  return left;
}

/* Returns whether it rose. */
static bool raise_limit(size_t first) {
  struct rlimit limit;
  bool raised = false;
  pthread_mutex_lock(&limit_mutex);
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
    if (!original_limit)
      original_limit = limit.rlim_cur;
    rlim_t wanted = LARGER(limit.rlim_cur, first) + LIMIT_STEP;
    limit.rlim_cur = SMALLER(wanted, limit.rlim_max);
    raised = setrlimit(RLIMIT_NOFILE, &limit) == 0;
  }
  pthread_mutex_unlock(&limit_mutex);
  return raised;
}

void descriptors_restore_limit(void) {
  struct rlimit limit;
  if (original_limit && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = original_limit;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

static int copy_high(int fd) {
  size_t first = first_high_number();
  for (;;) {
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, (int)first);
    if (copy >= 0)
      return copy;
    /* EINVAL says that `first` itself lies beyond the soft limit. */
    if (errno != EMFILE && errno != EINVAL)
      return negative_errno();
    if (!raise_limit(first))
      return -EMFILE;
  }
}

int descriptor_move_high(int fd) {
  if (fd < 0)
    return -errno;
  int moved = copy_high(fd);
  close(fd);
  return moved;
}
