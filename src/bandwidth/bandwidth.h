/* The bytes that each socket's memory controllers read and write. One thread at a time uses it. */
#pragma once

#include "bandwidth/results.h"
#include "config/options.h"
#include "kernel/cpu_id.h"

struct bandwidth;

/* Opens nothing yet and fails only for want of memory. The arguments outlive it. */
int bandwidth_create(const struct options *options, const struct cpu_id *cpu,
                     struct bandwidth **ret);
/* Accepts NULL. */
void bandwidth_destroy(struct bandwidth *bandwidth);

/* Reads what is open, then follows the sockets that `cpus` are on. So the first call yields a
 * diagnosis but no values. The results last until the next call. */
struct bandwidth_results bandwidth_read(struct bandwidth *bandwidth, const struct cpu_list *cpus);
/* As of the last read. */
const struct diagnosis *bandwidth_diagnosis(const struct bandwidth *bandwidth);
