/* Spots counts that cannot be true, as from a virtual PMU that only pretends to count. The limits
 * are far outside what any real core does. */
#pragma once

#include "counters/tally.h"

/* Why a scope's values are withheld, in static texts. All zero is no doubt. */
struct doubt {
  const char *counts;  /* everything from the PMU */
  const char *topdown; /* the breakdown alone */
};

/* Returns what to withhold from this interval of a scope. A quiet interval can pass for true on any
 * PMU, so it leaves the scope's `standing` doubt as it is, and shares that of the whole `target`.
 */
struct doubt doubt_judge(const struct tally *tally, struct doubt *standing, struct doubt target);

static inline bool doubt_withholds_topdown(struct doubt doubt) {
  return doubt.counts || doubt.topdown;
}
