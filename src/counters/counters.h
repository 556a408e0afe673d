/* Counter groups on the target, read once an interval and turned into values. One thread at a
 * time uses them. */
#pragma once

#include "counters/catalog.h"
#include "counters/results.h"
#include "kernel/cgroups.h"
#include "kernel/cpus.h"

struct counters;

/* Opens nothing yet and fails only for want of memory. The arguments outlive the counters. */
int counters_create(const struct counter_options *options, const struct target *target,
                    struct catalog *catalog, struct counters **ret);
void counters_destroy(struct counters *counters);

/* Reads what is open, then opens and closes groups to match the target, `cpus` and `cgroups` as
 * they are now. So the first call yields diagnoses but no values. The results last until the next
 * call. */
struct counter_results counters_read(struct counters *counters, const struct cpu_list *cpus,
                                     const struct cgroup_list *cgroups);

/* As of the last read. The caller logs changes. */
void counters_diagnose(const struct counters *counters, struct diagnosis *ret_counters,
                       struct diagnosis *ret_topdown);
