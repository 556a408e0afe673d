/* From the counts of a turn to the figures that are due after it.
 *
 * Each event is kept as a rate for a cycle of its own turn. A figure whose events were counted in
 * several turns is worked out only if the work looked the same in all of them. */
#pragma once

#include "counters/drill_set.h"
#include "counters/scope_counts.h"

/* Two values that are measured all the time, and change when the work does. */
struct work_signature {
  double ipc, frontend_share;
};

struct event_rate {
  double per_cycle;
  uint64_t step; /* when it was counted; 0 for never */
  struct work_signature work;
};

/* Of one scope. All zero is empty. */
struct drill_rates {
  struct event_rate events[DRILL_EVENTS_MAX];
};

/* Takes in the turn that `set` has just read, and gives each figure as its formula does, or NAN.
 * `step` rises by one with each turn. `scratch` has room for the nodes of the formulas. Returns
 * false when the turn missed too much of the interval to be of use. */
bool drill_values_compute(struct drill_rates *rates, const struct drill_set *set,
                          const struct scope *scope, const struct scope_counts *base, uint64_t step,
                          double *scratch, double ret[FIGURES_MAX]);
