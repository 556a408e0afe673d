/* What one interval's waits came to. */
#pragma once

#include "base/scope.h"
#include "waits/pressure.h"
#include "waits/reason.h"

/* Mean numbers of threads, and a mean delay. Each is NAN when unknown. */
struct waiting_threads {
  double by_reason[WAIT_REASON_COUNT];
  double mutex; /* a part of WAIT_LOCK */
  double run_queue, run_queue_mean_ns;
};

struct wait_values {
  struct scope scope;
  double pressure[PRESSURE_COUNT]; /* percent; NAN when unknown */
  struct waiting_threads threads;
};

/* Scope all comes first. All zero is empty. */
struct wait_results {
  const struct wait_values *values;
  size_t count;
};
