/* What the memory controllers moved in one interval. What is unknown is absent. */
#pragma once

#include "base/scope.h"

#include <stddef.h>
#include <stdint.h>

enum direction { DIRECTION_READ, DIRECTION_WRITE, DIRECTION_COUNT };

struct bandwidth_value {
  struct scope scope;
  double bytes[DIRECTION_COUNT];         /* in this interval */
  uint64_t total_bytes[DIRECTION_COUNT]; /* since the start */
};

/* Scope all comes first, when it is known. */
struct bandwidth_results {
  const struct bandwidth_value *values;
  size_t count;
};
