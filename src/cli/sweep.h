/* Passes through a buffer that no cache holds, each of which moves about its size in memory. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sweep {
  uint64_t *words;
  size_t size;
};

/* Faults every page in, so that the passes move nothing else. */
int sweep_init(struct sweep *sweep, size_t size);
void sweep_deinit(struct sweep *sweep);

/* Each returns the bytes that it went through. Writing a cache line also reads it. */
double sweep_read(const struct sweep *sweep);
double sweep_write(const struct sweep *sweep);
