#include "recording/interval.h"

const char *feature_name(enum feature_kind feature) {
  static const char *const names[FEATURE_COUNT] = {
      [FEATURE_COUNTERS] = "counters",     [FEATURE_TOPDOWN] = "topdown",
      [FEATURE_MEMLOADS] = "memloads",     [FEATURE_PROBE] = "probe",
      [FEATURE_STACKS] = "stacks",         [FEATURE_TASKS] = "tasks",
      [FEATURE_WAITS] = "waits",           [FEATURE_SNAPSHOTS] = "snapshots",
      [FEATURE_SYMBOLIZER] = "symbolizer", [FEATURE_BANDWIDTH] = "bandwidth",
  };
  return names[feature];
}
