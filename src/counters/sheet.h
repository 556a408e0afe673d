/* Gathers an interval's values, and keeps the running total of each event. */
#pragma once

#include "base/table.h"
#include "counters/results.h"

#include <stdbool.h>

#define TOTAL_LIMIT (UINT64_C(1) << 62)
/* A cgroup that is back within this many intervals carries on from its totals. */
#define TOTAL_PATIENCE 360

/* All zero is empty. */
struct sheet {
  struct counter_value *values;
  size_t count, capacity;
  struct table totals;
  uint64_t interval;
  bool out_of_memory; /* in this interval */
};

void sheet_deinit(struct sheet *sheet);
void sheet_begin(struct sheet *sheet);
/* Passes over a value that is not finite, and a negative count. `name` is borrowed. */
void sheet_add(struct sheet *sheet, const struct scope *scope, enum counter_family family,
               const char *name, double value);
