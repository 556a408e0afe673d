#include "output/snapshots/vocabulary.h"

#include "base/util.h"
#include "recording/recording.h"

#include <errno.h>
#include <string.h>

static const char *const units[] = {
    [PROFILE_NANOSECONDS] = "nanoseconds",
    [PROFILE_CYCLES] = "cycles",
    [PROFILE_EVENTS] = "events",
};

static const char *const frame_kinds[] = {
    [FRAME_USER] = "user",
    [FRAME_KERNEL] = "kernel",
    [FRAME_JIT] = "jit",
};

static const char *const latency_kinds[] = {
    [LATENCY_MEMLOAD] = "memload",
    [LATENCY_MEMLOAD_CACHE] = "memload_cache",
    [LATENCY_PROBE] = "probe",
    [LATENCY_TASK] = "task",
    [LATENCY_TASK_MEMLOAD] = "task_memload",
};

static const char *const scope_kinds[] = {
    [SCOPE_ALL] = "all",
    [SCOPE_SOCKET] = "socket",
    [SCOPE_CPU] = "cpu",
    [SCOPE_CGROUP] = "cgroup",
};

static const char *const counter_families[] = {
    [COUNTER_TOPDOWN] = "topdown",       [COUNTER_TOPDOWN_L2] = "topdown_l2",
    [COUNTER_TOPDOWN_L3] = "topdown_l3", [COUNTER_FRONTEND] = "frontend",
    [COUNTER_METRIC] = "metric",         [COUNTER_EVENT] = "event",
};

const struct vocabulary unit_words = {units, ARRAY_LENGTH(units)};
const struct vocabulary frame_kind_words = {frame_kinds, ARRAY_LENGTH(frame_kinds)};
const struct vocabulary latency_kind_words = {latency_kinds, ARRAY_LENGTH(latency_kinds)};
const struct vocabulary scope_kind_words = {scope_kinds, ARRAY_LENGTH(scope_kinds)};
const struct vocabulary counter_family_words = {counter_families, ARRAY_LENGTH(counter_families)};

const char *vocabulary_word(const struct vocabulary *vocabulary, unsigned value) {
  return value < vocabulary->count ? vocabulary->words[value] : "unknown";
}

int vocabulary_value(const struct vocabulary *vocabulary, const char *word) {
  for (size_t value = 0; value < vocabulary->count; value++)
    if (strcmp(vocabulary->words[value], word) == 0)
      return (int)value;
  return -ENOENT;
}
