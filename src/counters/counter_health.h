/* Whether counters and top-down work, judged afresh each interval. The first fault found stands.
 * Reasons hold no measured figures, as the monitor logs each change in them. */
#pragma once

#include "counters/sanity.h"

struct counter_health {
  struct diagnosis counters, topdown;
  int open_error; /* the errno behind `counters`, if that is its cause */
};

/* How things stand if nothing goes wrong. */
struct counter_health counter_health_begin(const struct plan *plan, const struct catalog *catalog);

/* A fault that stops everything. */
void counter_health_stop(struct counter_health *health, const struct diagnosis *why);
void counter_health_note_ignored(struct counter_health *health, struct ignored_settings *ignored);
void counter_health_note_failures(struct counter_health *health, struct counter_set *set,
                                  size_t descriptors_needed);

/* These take the whole target's interval. */
void counter_health_note_contention(struct counter_health *health, const struct counter_set *set,
                                    const struct scope_counts *counts);
void counter_health_note_sanity(struct counter_health *health, struct sanity sanity);
/* Returns false when `node`, which stands still, costs neither level 1 nor IPC. */
bool counter_health_note_dead(struct counter_health *health, const struct scope_counts *counts,
                              int node, struct diagnosis *ret_why);
