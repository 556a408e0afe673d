/* Counter groups on the target, read once an interval and turned into values.
 *
 * The CPU's model (model.h) and the user's options give a plan (plan.h): which events count
 * together, and the formulas over them. Each group is opened on every CPU or thread of the
 * target. A read scales each group's counts for the time that it was multiplexed out, adds them
 * up by scope, withholds what cannot be true (sanity.h), and applies the formulas. A PMU that
 * lacks what it lists makes us move to a humbler plan (fallback.h). The counters that the plan
 * leaves spare drill down below the flagged node (drill.h). One thread at a time uses them. */
#pragma once

#include "counters/catalog.h"
#include "counters/drill_status.h"
#include "counters/pmu_usage.h"
#include "counters/results.h"
#include "kernel/cgroups.h"
#include "kernel/cpus.h"

struct counters;

/* Opens nothing on the target yet, but tries a command's plan on this process. Fails only for want
 * of memory. The arguments outlive the counters. */
int counters_create(const struct counter_options *options, const struct target *target,
                    struct catalog *catalog, struct counters **ret);
void counters_destroy(struct counters *counters);

/* Says what drilling down must leave to the samplers. Call it before the first read. */
void counters_share_with(struct counters *counters, const struct sampler_demand *samplers);

/* Reads what is open, then opens and closes groups to match the target, `cpus` and `cgroups` as
 * they are now. So the first call yields diagnoses but no values. The results last until the next
 * call. */
struct counter_results counters_read(struct counters *counters, const struct cpu_list *cpus,
                                     const struct cgroup_list *cgroups);

/* The groups of a command of our own are pinned. Where they do not fit together, the caller has to
 * rotate them, about a hundred times a second. Returns false where there is no need. */
bool counters_rotate(struct counters *counters);

/* Drilling down takes a step with each read. Whether a command's reads are better made short. */
bool counters_drill_by_short_reads(const struct counters *counters);

/* As of the last read. */
struct drill_status counters_drill_status(const struct counters *counters);
/* Adds to a diagnosis of top-down how many counters are spare. */
void counters_describe_drill(const struct counters *counters, bool has_cgroups,
                             struct diagnosis *topdown);
/* As of the last read. */
struct pmu_usage counters_pmu_usage(const struct counters *counters);
/* As of the last read. The caller logs changes. */
void counters_diagnose(const struct counters *counters, struct diagnosis *ret_counters,
                       struct diagnosis *ret_topdown);
