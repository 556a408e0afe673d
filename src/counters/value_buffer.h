/* Gathers an interval's values, and keeps the running total of each event. */
#pragma once

#include "base/table.h"
#include "counters/results.h"

#include <stdbool.h>

#define TOTAL_LIMIT (UINT64_C(1) << 62)
/* A cgroup that is back within this many intervals carries on from its totals. */
#define TOTAL_TIMEOUT_INTERVALS 360

/* All zero is empty. */
struct value_buffer {
  struct counter_value *values;
  size_t count, capacity;
  struct table totals;
  uint64_t interval;
  bool out_of_memory; /* in this interval */
};

void value_buffer_deinit(struct value_buffer *buffer);
void value_buffer_begin(struct value_buffer *buffer);
/* Passes over a value that is not finite, and a negative count. `name` is borrowed. */
void value_buffer_add(struct value_buffer *buffer, const struct scope *scope,
                      enum counter_family family, const char *name, double value);
/* Adds the interval's counts to their totals. Part of an interval would mislead, so on -ENOMEM, met
 * here or earlier, the buffer is empty and no total has grown. */
int value_buffer_finish(struct value_buffer *buffer);
