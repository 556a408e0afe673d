/* The selected stacks of one event, in a recording or its baseline, added up for the charts. */
#pragma once

#include "output/reports/formats.h"

enum grouping { BY_SERVICE, BY_PROCESS, BY_THREAD, BY_TASK, GROUPING_COUNT };

/* All zero stands for a baseline that lacks the event. */
struct event_sums {
  const struct profile *profile;
  struct ranking_filter filter;
  uint64_t measured_ns; /* 0 when weights have no rate */
  struct amount whole, held, cut;
  bool has_callers;
  struct intern functions; /* from (process, function) to a ranked_function */
  /* From a name to its amount. A service's is its cgroup, and a thread's is its process's name, a
   * NUL and its own. */
  struct intern groups[GROUPING_COUNT];
};

/* Release it even after a failure. */
int event_sums_init(struct event_sums *sums, const struct report *report, enum report_side side,
                    uint32_t event);
void event_sums_deinit(struct event_sums *sums);

/* NULL when it has no such function. */
const struct ranked_function *event_sums_function(const struct event_sums *sums, uint32_t process,
                                                  uint32_t function);
/* Adds a stack to the amount of a key. */
int amount_count_under(struct intern *amounts, const void *key, size_t size,
                       const struct profile_stack *stack);
