#include "output/interval.h"

const char *signal_name(enum signal_kind signal) {
  static const char *const names[SIGNAL_COUNT] = {
      [SIGNAL_COUNTERS] = "counters",   [SIGNAL_TOPDOWN] = "topdown",
      [SIGNAL_MEMLOADS] = "memloads",   [SIGNAL_PROBE] = "probe",
      [SIGNAL_STACKS] = "stacks",       [SIGNAL_TASKS] = "tasks",
      [SIGNAL_SNAPSHOTS] = "snapshots",
  };
  return names[signal];
}
