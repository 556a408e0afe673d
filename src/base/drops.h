/* Running totals of everything that a cap or a fault made us leave out. Any thread may add. */
#pragma once

#include <stdint.h>

enum drop {
  DROP_LOST_SAMPLES,
  DROP_LOST_PROCESS_RECORDS,
  DROP_THROTTLES,
  DROP_BAD_RECORDS,
  DROP_UNSAMPLED_THREADS,
  DROP_UNCOUNTED_THREADS,
  DROP_IMPLAUSIBLE_COUNTS,
  DROP_CGROUPS,
  DROP_WEIGHTLESS_LOADS,
  DROP_LATENCY_SAMPLES,
  DROP_TRUNCATED_STACKS,
  DROP_FOLDED_STACKS,
  DROP_PROCESSES,
  DROP_MAPPINGS,
  DROP_UNREADABLE_FILES,
  DROP_EVICTED_FILES,
  DROP_UNWAITED_SAMPLES,
  DROP_SERIES,
  DROP_NEW_NAMES,
  DROP_SNAPSHOTS,
  DROP_TASK_CLIENTS,
  DROP_TASK_NAMES,
  DROP_TASK_RECORDS,
  DROP_MISSED_TASKS,
  DROP_UNJOINED_SAMPLES,
  DROP_COUNT,
};

void drops_add(enum drop drop, uint64_t count);
uint64_t drops_total(enum drop drop);
/* The type_instance of its cpustall_drops series. */
const char *drops_name(enum drop drop);
