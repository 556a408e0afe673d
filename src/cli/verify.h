/* Runs workloads whose bottleneck is known, and checks that the measurements name it. */
#pragma once

#include "cli/workloads.h"
#include "config/options.h"

#define CHECKS_MAX 48

enum outcome { OUTCOME_PASSED, OUTCOME_FAILED, OUTCOME_SKIPPED, OUTCOME_COUNT };

struct check {
  enum workload workload;
  const char *name;
  enum outcome outcome;
  char detail[600]; /* what was measured and what was expected, or why nothing was */
};

/* All zero is empty. */
struct verification {
  struct check checks[CHECKS_MAX];
  size_t count;
  size_t totals[OUTCOME_COUNT];
  struct diagnosis obstacle; /* when nothing could be checked */
};

/* Checks each workload that is `chosen`. What this hardware lacks is skipped, and what it has must
 * show. Changes all of `options` but how to count. */
int verify(const bool chosen[WORKLOAD_COUNT], struct options *options, struct verification *ret,
           struct problem *problem);
