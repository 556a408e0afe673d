/* The result of one interval, as the monitor hands it out. */
#pragma once

#include "base/problem.h"
#include "kernel/cgroups.h"
#include "output/recording.h"

enum signal_kind {
  SIGNAL_COUNTERS,
  SIGNAL_TOPDOWN,
  SIGNAL_MEMLOADS,
  SIGNAL_PROBE,
  SIGNAL_STACKS,
  SIGNAL_TASKS,
  SIGNAL_SNAPSHOTS,
  SIGNAL_COUNT,
};

/* "counters", "topdown" and so on. */
const char *signal_name(enum signal_kind signal);

/* Figures are NAN when unknown. */
struct health {
  struct diagnosis signals[SIGNAL_COUNT];
  double cpu_percent; /* of one CPU */
  double memory_bytes;
  double read_ms;   /* the previous read callback, dispatching included */
  double frequency; /* of "cpu" stacks */
  double complete_stacks_percent;
  double profile_hours;
  double file_wait_seconds; /* how long the oldest running file job has taken */
};

struct interval {
  struct counter_results counters;
  const struct recording *recording; /* NULL when this interval's samples are not to be had */
  const struct cgroup_list *cgroups; /* the Cgroup scopes */
  struct health health;
};
