/* Tasks of one name and one row of durations, checked and in our own memory. */
#pragma once

#include "latency/histogram.h"
#include "tasks/region.h"

struct batch {
  unsigned row;
  uint64_t count, slow_count, sum_ns, max_ns;
  uint64_t counts[REGION_CELLS];
};

/* False when no collector could have written these cells. */
bool batch_decode(unsigned row, const uint64_t cells[REGION_CELLS], uint64_t max_ns,
                  uint64_t slow_ns, struct batch *ret);
/* `into` is all zero or of the same row. */
void batch_merge(struct batch *into, const struct batch *from);
void batch_add_to(const struct batch *batch, struct histogram *histogram);
