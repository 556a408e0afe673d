/* Finds the way to count top-down that a PMU really allows. A virtual one may list what it lacks,
 * have few counters, or depend on its host for them; only opening and counting shows which. */
#pragma once

#include "counters/scope_counts.h"

struct fallback_step {
  enum plan_fallback fallback;
  const char *reason; /* NULL when there is no cause to leave the present plan */
};

/* From the groups that failed to open. */
struct fallback_step fallback_after_opening(const struct counter_set *set);
/* From an interval of the whole target. */
struct fallback_step fallback_after_counting(const struct counter_set *set,
                                             const struct scope_counts *counts);
