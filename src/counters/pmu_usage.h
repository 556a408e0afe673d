/* What the counters found out about the PMU in one interval, for the samplers that share it. No
 * Event or Metric of a user's changes it. */
#pragma once

#include "base/util.h"
#include "kernel/perf.h"

#define SAMPLER_EVENTS_MAX 24

/* The other way round: what the samplers take of the first PMU, for drilling down to leave them. */
struct sampler_demand {
  struct event_code events[SAMPLER_EVENTS_MAX];
  size_t count;
  bool locates; /* one more follows the flagged node */
};

struct pmu_usage {
  double ghz;             /* 0 when unknown */
  double cycles_coverage; /* of the target's busy time; 1 when unknown */
  bool pinned;            /* all the target's groups are pinned at once, so samplers may be */

  /* The rest describes whole CPUs, and is zero for other targets. See multiplexing.h. */
  bool fits_when_idle; /* so all the time that a group missed was busy */
  double busy_share;   /* of the time of the first PMU's CPUs */
  double idle_bias;    /* the part of a group's running share that overstates what it saw */
};

/* The share of the target's busy time that an event saw, from its running over its enabled time. */
static inline double pmu_usage_coverage(const struct pmu_usage *usage, double running_share) {
  if (usage->fits_when_idle && usage->busy_share > 0)
    return LARGER(0, 1 - (1 - running_share) / usage->busy_share);
  return running_share * (1 - usage->idle_bias);
}
