/* The plugin's measurements, taken once over the life of a child. */
#pragma once

#include "cli/child.h"
#include "monitor/monitor.h"
#include "output/reports/timeline.h"

struct measurement {
  struct recording *recording;
  struct timeline *timeline; /* borrowed; may be NULL */
  /* Of the interval in which each feature did best. */
  struct diagnosis features[FEATURE_COUNT];
  double lowest_frequency; /* of "cpu" stacks; NAN when unknown */
};

/* Starts `child` and returns when it has ended, or soon after an interruption. Points `options`
 * at it and turns snapshots off. The caller destroys the recording. `timeline` is optional,
 * and has its names deferred. */
int measurement_take(struct options *options, struct child *child, struct timeline *timeline,
                     struct measurement *ret, struct problem *problem);
