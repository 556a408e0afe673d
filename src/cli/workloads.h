/* Small programs whose bottleneck is known on any CPU, for `doctor --verify`. */
#pragma once

enum workload { WORKLOAD_FRONTEND, WORKLOAD_MEMORY, WORKLOAD_MISPREDICT, WORKLOAD_COUNT };

const char *workload_name(enum workload workload);
/* WORKLOAD_COUNT when there is no such one. */
enum workload workload_find(const char *name);
/* Takes half a second of CPU, or a few where much memory must be set up. */
int workload_run(enum workload workload);
