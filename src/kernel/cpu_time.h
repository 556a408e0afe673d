/* How busy each CPU has been, by the scheduler's accounts and so without a PMU. */
#pragma once

#include <stddef.h>

/* The accounts move in steps of this. */
#define CPU_TIME_STEP_NS 1e7

/* Since boot; NAN when unknown. */
struct cpu_time {
  double busy_ns, total_ns;
};

/* All zero is empty. */
struct cpu_times {
  struct cpu_time *items; /* by CPU number */
  size_t count, capacity;
};

/* On failure every CPU's time is unknown. */
int cpu_times_read(struct cpu_times *times);
void cpu_times_deinit(struct cpu_times *times);
struct cpu_time cpu_times_get(const struct cpu_times *times, int cpu);

/* From 0 to 1; NAN when either is unknown, or they are only a few steps apart. */
double cpu_time_busy_share(struct cpu_time now, struct cpu_time before);
