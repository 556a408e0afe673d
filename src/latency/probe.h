/* Measures memory latency without a PMU, by timing loads of lines just flushed from every cache.
 * Each NUMA node's memory is read from one of its own CPUs. One thread at a time uses it. */
#pragma once

#include "base/problem.h"
#include "kernel/cpus.h"
#include "latency/latencies.h"

struct probe;

int probe_create(struct probe **ret);
void probe_destroy(struct probe *probe);

/* One round on each node that has some of `cpus`, about 0.2 ms each. The calling thread moves
 * from node to node within its own affinity, which it gets back. */
void probe_run(struct probe *probe, const struct cpu_list *cpus, struct latencies *into);
/* As of the last round. */
const struct diagnosis *probe_diagnosis(const struct probe *probe);

/* Whether a timer can time one load, judged by what it read for waits of many lengths and by the
 * median times of a cache hit and a miss. Sorts `readings`. Otherwise says why not. */
bool probe_timer_suffices(uint64_t *readings, size_t count, double ns_per_tick, double hit_ns,
                          double miss_ns, struct diagnosis *why);
