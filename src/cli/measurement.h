/* The plugin's measurements, taken once over the life of a child. */
#pragma once

#include "cli/child.h"
#include "monitor/monitor.h"

struct measurement {
  struct recording *recording;
  /* Of the interval in which each signal did best. */
  struct diagnosis signals[SIGNAL_COUNT];
  double lowest_frequency; /* of "cpu" stacks; NAN when unknown */
};

/* Starts `child` and returns when it has ended, or soon after an interruption. Points `options`
 * at it and turns snapshots off. The caller destroys the recording. */
int measurement_take(struct options *options, struct child *child, struct measurement *ret,
                     struct problem *problem);
