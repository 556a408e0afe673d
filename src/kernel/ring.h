/* The buffer through which the kernel hands us one CPU's records. Positions only grow. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A record's size is a 16-bit field. */
#define RECORD_BYTES_MAX 65536

struct ring {
  struct perf_event_mmap_page *control; /* NULL when not mapped */
  const uint8_t *data;
  size_t size;   /* a power of two */
  uint64_t tail; /* the position of the next record */
};

/* Whether rings will count against root's locked memory for want of CAP_SETUID. */
bool rings_need_cap_setuid(void);

int ring_map(struct ring *ring, int fd, size_t size);
void ring_unmap(struct ring *ring);

/* The position up to which records are complete. */
uint64_t ring_head(const struct ring *ring);
/* The next record's header; false when what lies before `head` cannot be a record. */
bool ring_peek(const struct ring *ring, uint64_t head, struct perf_event_header *ret);
/* The aligned word `offset` bytes into the next record. */
uint64_t ring_word(const struct ring *ring, size_t offset);
/* The next record in one piece: in place, or in `scratch` when it wraps around the end. */
const void *ring_record(const struct ring *ring, size_t size, void *scratch);
/* Gives the room of the next `size` bytes back to the kernel. */
void ring_advance(struct ring *ring, uint64_t size);
