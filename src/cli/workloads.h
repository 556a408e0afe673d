/* Small programs whose bottleneck is known on any CPU, for `doctor --verify`. */
#pragma once

#include <stddef.h>

enum workload {
  WORKLOAD_FRONTEND,
  WORKLOAD_MEMORY,
  WORKLOAD_MISPREDICT,
  WORKLOAD_BANDWIDTH,
  WORKLOAD_COUNT
};

const char *workload_name(enum workload workload);
/* WORKLOAD_COUNT when there is no such one. */
enum workload workload_find(const char *name);
/* Takes half a second of CPU, or a few where much memory must be set up. */
int workload_run(enum workload workload);
/* The size of a buffer that the last cache cannot hold. */
size_t workload_size_beyond_cache(void);
