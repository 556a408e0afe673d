/* Spots counts that cannot be true, as from a virtual PMU that only pretends to count. The limits
 * are far outside what any real core does. */
#pragma once

#include "counters/scope_counts.h"

/* Why a scope's values are withheld, in static texts. All zero is sane. */
struct sanity {
  const char *counts_fault;  /* withholds everything from the PMU */
  const char *topdown_fault; /* withholds the breakdown alone */
};

/* Returns what to withhold from this interval of a scope. A quiet interval can pass for true on any
 * PMU. So it leaves the scope's `last_proven` faults as they are, and has those of the `target`. */
struct sanity sanity_check(const struct scope_counts *counts, struct sanity *last_proven,
                           struct sanity target);

/* Whether the top-down metrics of a PMU are far from adding up to its slots, over many slots. */
bool sanity_metrics_are_false(const struct scope_counts *counts, int pmu);

static inline bool sanity_withholds_topdown(struct sanity sanity) {
  return sanity.counts_fault || sanity.topdown_fault;
}
