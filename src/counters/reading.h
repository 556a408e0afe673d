/* From two readings of a group to what happened between them. */
#pragma once

#include "counters/options.h"

#include <stdint.h>

/* A group that saw less of the time than this says too little to scale up from. */
#define COVERAGE_MIN 0.01
/* Fewer cycles, slots or instructions than this prove nothing about a PMU. */
#define SIGNIFICANT_COUNT 1e6

/* The layout of read() with PERF_FORMAT_GROUP and both times. */
struct reading {
  uint64_t count, enabled_ns, running_ns;
  uint64_t values[GROUP_EVENTS_MAX];
};

struct delta {
  double enabled_ns, running_ns;
  /* The time in which there was something to count, and the part of it that the group ran. They
   * begin as the two above, and are corrected where those mislead. */
  double wanted_ns, seen_ns;
  double displaced_ns; /* wanted time that no rotation gave it a sample of */
  bool went_backwards;
  double counts[GROUP_EVENTS_MAX]; /* as counted, not yet scaled */
};

struct delta reading_subtract(const struct reading *now, const struct reading *before);
/* What turns the counts into estimates for the whole time: 0 when there was nothing to count, and
 * NAN when the group hardly ran. */
double delta_scale(const struct delta *delta);
