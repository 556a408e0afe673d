/* Whether counters and top-down work, judged afresh each interval. The first fault found stands.
 * Reasons hold no measured figures, as the monitor logs each change in them. */
#pragma once

#include "counters/doubt.h"

struct verdict {
  struct diagnosis counters, topdown;
  int refusal; /* the errno behind `counters`, if that is its cause */
};

/* How things stand if nothing goes wrong. */
struct verdict verdict_begin(const struct plan *plan, const struct catalog *catalog);

/* A fault that stops everything. */
void verdict_stop(struct verdict *verdict, const struct diagnosis *why);
void verdict_note_troubles(struct verdict *verdict, struct troubles *troubles);
void verdict_note_refusals(struct verdict *verdict, struct watch *watch, size_t descriptors_needed);
/* These two take the whole target's interval. */
void verdict_note_starvation(struct verdict *verdict, const struct tally *tally);
void verdict_note_doubt(struct verdict *verdict, struct doubt doubt);
