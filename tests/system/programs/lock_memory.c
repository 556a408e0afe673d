/* Locks memory as a container's root would: under a limit, and without CAP_IPC_LOCK, which the
 * caller drops. It maps a perf ring, then registers an io_uring buffer, and prints each outcome. */
#include <errno.h>
#include <linux/io_uring.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static void limit_to(rlim_t bytes) {
  setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, 1 << 20});
}

/* The default limit of 8 MiB is to 24 CPUs what this is to 3. */
static int register_buffer(void) {
  size_t size = 64 << 10;
  void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  limit_to(1 << 20);
  long ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
  struct iovec vector = {buffer, size};
  if (ring < 0 || syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &vector, 1) < 0)
    return errno;
  return 0;
}

/* With no limit of its own, this has only the user's allowance of 516 KiB for each CPU. */
static int map_ring(void) {
  limit_to(0);
  struct perf_event_attr attr = {
      .size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
  int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
  size_t size = (512 << 10) + (size_t)getpagesize();
  if (fd < 0)
    return errno;
  void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (ring == MAP_FAILED)
    return errno;
  munmap(ring, size);
  return 0;
}

int main(void) {
  printf("perf: %s\n", strerror(map_ring()));
  printf("io_uring: %s\n", strerror(register_buffer()));
  return 0;
}
