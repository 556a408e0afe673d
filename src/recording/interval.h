/* The result of one interval, as the monitor hands it out. */
#pragma once

#include "bandwidth/results.h"
#include "base/problem.h"
#include "counters/drill_status.h"
#include "kernel/cgroups.h"
#include "recording/recording.h"
#include "waits/results.h"

/* The kinds of measurement, which the manual and the JSON of doctor call signals. */
enum feature_kind {
  FEATURE_COUNTERS,
  FEATURE_TOPDOWN,
  FEATURE_BANDWIDTH,
  FEATURE_MEMLOADS,
  FEATURE_PROBE,
  FEATURE_STACKS,
  FEATURE_SYMBOLIZER,
  FEATURE_TASKS,
  FEATURE_WAITS,
  FEATURE_SNAPSHOTS,
  FEATURE_COUNT,
};

/* "counters", "topdown" and so on. */
const char *feature_name(enum feature_kind feature);

/* Figures are NAN when unknown. */
struct health {
  struct diagnosis features[FEATURE_COUNT];
  double cpu_percent; /* of one CPU */
  double memory_bytes;
  double read_ms;   /* the previous read callback, dispatching included */
  double frequency; /* of "cpu" stacks */
  double complete_stacks_percent, named_frames_percent;
  double profile_hours;
  double file_wait_seconds; /* how long the oldest running file job has taken */
};

struct interval {
  struct counter_results counters;
  struct drill_status drill;
  const struct recording *recording; /* NULL when this interval's samples are not to be had */
  const struct cgroup_list *cgroups; /* the Cgroup scopes */
  struct health health;
  struct wait_results waits;
  struct bandwidth_results bandwidth;
};
