#include "kernel/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int ring_map(struct ring *ring, int fd, size_t size) {
  size_t page = (size_t)getpagesize();
  /* Writable, so that the kernel heeds our tail and never overwrites what we have not read. */
  uint8_t *mapping = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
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
  size_t offset = ring->tail & (ring->size - 1), before_end = ring->size - offset;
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
