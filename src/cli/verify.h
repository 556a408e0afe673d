/* Runs workloads whose bottleneck is known, and checks that the measurements name it. */
#pragma once

#include "cli/verification.h"
#include "config/options.h"

/* Checks each workload that is `chosen`. What this hardware lacks is skipped, and what it has must
 * show. Changes all of `options` but how to count. */
int verify(const bool chosen[WORKLOAD_COUNT], struct options *options, struct verification *ret,
           struct problem *problem);
