#include "base/descriptor.h"

#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>

void descriptors_raise_limit(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

size_t descriptors_limit(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : FD_SETSIZE;
}

int descriptor_move_high(int fd) {
  if (fd < 0)
    return -errno;
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)SMALLER(descriptors_limit() / 2, (size_t)FD_SETSIZE));
  int error = errno;
  close(fd);
  return moved < 0 ? -error : moved;
}
