/* What the counters measured in one interval. What is unknown is absent. */
#pragma once

#include "base/scope.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum counter_family {
  COUNTER_TOPDOWN,    /* percent of slots */
  COUNTER_TOPDOWN_L2, /* percent of slots */
  COUNTER_TOPDOWN_L3, /* percent of cycles */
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

/* A value of the whole target, or `otherwise`. */
static inline double counter_results_find(struct counter_results results,
                                          enum counter_family family, const char *name,
                                          double otherwise) {
  for (size_t i = 0; i < results.count; i++) {
    const struct counter_value *value = &results.values[i];
    if (value->scope.kind == SCOPE_ALL && value->family == family && strcmp(value->name, name) == 0)
      return value->value;
  }
  return otherwise;
}
