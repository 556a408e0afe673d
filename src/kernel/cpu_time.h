/* How long each CPU has been busy, by the scheduler's accounts and so without a PMU. */
#pragma once

#include <stddef.h>

/* All zero is empty. */
struct cpu_times {
  double *busy_ns; /* by CPU number, since boot */
  size_t count, capacity;
};

/* On failure every CPU's time is unknown. */
int cpu_times_read(struct cpu_times *times);
void cpu_times_deinit(struct cpu_times *times);
/* NAN when unknown. It moves in steps of 10 ms. */
double cpu_times_busy_ns(const struct cpu_times *times, int cpu);
