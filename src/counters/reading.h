/* From two readings of a group to what happened between them. */
#pragma once

#include "counters/options.h"

#include <stdint.h>

/* A group that ran for less of the time than this says too little to scale up from. */
#define COVERAGE_MIN 0.01

/* The layout of read() with PERF_FORMAT_GROUP and both times. */
struct reading {
  uint64_t count, enabled_ns, running_ns;
  uint64_t values[GROUP_EVENTS_MAX];
};

struct change {
  double enabled_ns, running_ns;
  bool went_backwards;
  double counts[GROUP_EVENTS_MAX]; /* as counted, not yet scaled */
};

struct change reading_subtract(const struct reading *now, const struct reading *before);
/* What turns the counts into estimates for the whole time: 0 when the group was never enabled, as
 * there was then nothing to count, and NAN when it hardly ran. */
double change_scale(const struct change *change);
