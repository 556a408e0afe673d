/* What the counters measured in one interval. What is unknown is absent. */
#pragma once

#include "base/scope.h"

#include <stddef.h>
#include <stdint.h>

enum counter_family {
  COUNTER_TOPDOWN,    /* percent of slots */
  COUNTER_TOPDOWN_L2, /* percent of slots */
  COUNTER_FRONTEND,   /* percent of cycles */
  COUNTER_METRIC,
  COUNTER_EVENT, /* a count */
};

struct counter_value {
  struct scope scope;
  enum counter_family family;
  const char *name; /* as in docs/values.md, or as the user wrote it */
  double value;     /* for an event: this interval's count, scaled */
  uint64_t total;   /* events only: since start; restarts from 0 before 2^62 */
};

/* The values of one scope stand together. */
struct counter_results {
  const struct counter_value *values;
  size_t count;
};
