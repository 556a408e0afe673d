#include "base/drops.h"

#include <stdatomic.h>

static const char *const names[DROP_COUNT] = {
    [DROP_LOST_SAMPLES] = "lost_samples",
    [DROP_LOST_PROCESS_RECORDS] = "lost_process_records",
    [DROP_THROTTLES] = "throttles",
    [DROP_BAD_RECORDS] = "bad_records",
    [DROP_UNSAMPLED_THREADS] = "unsampled_threads",
    [DROP_UNCOUNTED_THREADS] = "uncounted_threads",
    [DROP_IMPLAUSIBLE_COUNTS] = "implausible_counts",
    [DROP_CGROUPS] = "dropped_cgroups",
    [DROP_WEIGHTLESS_LOADS] = "weightless_loads",
    [DROP_LATENCY_SAMPLES] = "dropped_latency_samples",
    [DROP_TRUNCATED_STACKS] = "truncated_stacks",
    [DROP_FOLDED_STACKS] = "folded_stacks",
    [DROP_PROCESSES] = "dropped_processes",
    [DROP_MAPPINGS] = "dropped_mappings",
    [DROP_UNREADABLE_FILES] = "unreadable_files",
    [DROP_EVICTED_FILES] = "evicted_files",
    [DROP_UNWAITED_SAMPLES] = "unwaited_samples",
    [DROP_PYTHON_CHAINS] = "lost_python_chains",
    [DROP_SERIES] = "dropped_series",
    [DROP_NEW_NAMES] = "dropped_names",
    [DROP_SNAPSHOTS] = "dropped_snapshots",
    [DROP_UNRECORDED_COUNTERS] = "unrecorded_counters",
    [DROP_TASK_CLIENTS] = "refused_task_clients",
    [DROP_TASK_NAMES] = "folded_task_names",
    [DROP_TASK_RECORDS] = "bad_task_records",
    [DROP_MISSED_TASKS] = "missed_tasks",
    [DROP_UNJOINED_SAMPLES] = "unjoined_samples",
    [DROP_UNWATCHED_THREADS] = "unwatched_threads",
    [DROP_REFUSED_LOOKS] = "refused_looks",
    [DROP_WAIT_SAMPLES] = "dropped_wait_samples",
};

static _Atomic uint64_t totals[DROP_COUNT];

void drops_add(enum drop drop, uint64_t count) {
  atomic_fetch_add_explicit(&totals[drop], count, memory_order_relaxed);
}

uint64_t drops_total(enum drop drop) {
  return atomic_load_explicit(&totals[drop], memory_order_relaxed);
}

const char *drops_name(enum drop drop) {
  return names[drop];
}
