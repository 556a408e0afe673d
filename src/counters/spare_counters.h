/* Finds out which events fit on the PMU beside those that are there all the time.
 *
 * The kernel refuses a group that an empty PMU could not hold, and it knows which counters and
 * extra registers each event needs. So all those events are opened as one group, which is never
 * enabled, and the others are offered to it. */
#pragma once

#include "counters/counter_set.h"
#include "counters/pmu_usage.h"

#define TRIAL_EVENTS_MAX 64

struct spare_counters {
  int fds[TRIAL_EVENTS_MAX];
  size_t count;
  struct event_code cycles;
};

/* For the first PMU of `set`. `locator` may be NULL. -EINVAL when not even these fit together.
 * Call spare_counters_deinit whether or not it fails. */
int spare_counters_init(struct spare_counters *spare, const struct counter_set *set,
                        const struct sampler_demand *samplers, const struct event_code *locator);
void spare_counters_deinit(struct spare_counters *spare);

bool spare_counters_hold(struct spare_counters *spare, const struct plan *plan,
                         const struct plan_group *group);
/* How many general counters are left. */
size_t spare_counters_count(struct spare_counters *spare);
