#include "kernel/ring.h"

#include "kernel/perf.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* In a range that systemd's list of users leaves unused. While a thread goes by this id, a process
 * with the same one could signal it. */
#define RING_USER 2147450000
#define RESTORE_ATTEMPTS 100

/* Unlike the C library's wrapper, the system call changes the calling thread alone. */
static bool set_real_user(uid_t user) {
  return syscall(SYS_setresuid, user, -1, -1) == 0;
}

/* The way back is always allowed, and can fail only for want of memory. */
static void return_to_root(void) {
  for (int attempt = 0; attempt < RESTORE_ATTEMPTS; attempt++)
    if (set_real_user(0))
      return;
}

/* perf_mmap() charges rings to the real user's locked memory, even with CAP_IPC_LOCK. Before commit
 * 78436f3882fb, io_uring, MSG_ZEROCOPY and AF_XDP hold that same account against their own limit,
 * so rings mapped as root make them fail in every root process that lacks the capability. The
 * effective user stays root, and so do our rights. */
static void *map_off_roots_account(int fd, size_t size) {
  bool changed = getuid() == 0 && geteuid() == 0 && set_real_user(RING_USER);
  /* Writable, so that the kernel heeds our tail and never overwrites what we have not read. */
  void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  int error = errno;
  if (changed)
    return_to_root();
  errno = error;
  return mapping;
}

bool rings_need_cap_setuid(void) {
  return getuid() == 0 && !has_capability(CAP_SETUID);
}

int ring_map(struct ring *ring, int fd, size_t size) {
  size_t page = (size_t)getpagesize();
  uint8_t *mapping = map_off_roots_account(fd, page + size);
  if (mapping == MAP_FAILED)
    return -errno;
  *ring = (struct ring){.control = (void *)mapping, .data = mapping + page, .size = size};
  return 0;
}

void ring_unmap(struct ring *ring) {
  if (ring->control)
    munmap(ring->control, (size_t)getpagesize() + ring->size);
  *ring = (struct ring){0};
}

uint64_t ring_head(const struct ring *ring) {
  return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

uint64_t ring_word(const struct ring *ring, size_t offset) {
  uint64_t word;
  memcpy(&word, ring->data + ((ring->tail + offset) & (ring->size - sizeof word)), sizeof word);
  return word;
}

bool ring_peek(const struct ring *ring, uint64_t head, struct perf_event_header *ret) {
  uint64_t word = ring_word(ring, 0);
  memcpy(ret, &word, sizeof *ret);
  return ret->size >= sizeof *ret && ret->size % sizeof word == 0 &&
         ret->size <= head - ring->tail && ret->size <= ring->size;
}

const void *ring_record(const struct ring *ring, size_t size, void *scratch) {
  size_t offset = ring->tail & (ring->size - 1);
  size_t before_end = ring->size - offset;
  if (size <= before_end)
    return ring->data + offset;
  memcpy(scratch, ring->data + offset, before_end);
  memcpy((uint8_t *)scratch + before_end, ring->data, size - before_end);
  return scratch;
}

void ring_advance(struct ring *ring, uint64_t size) {
  ring->tail += size;
  __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}
