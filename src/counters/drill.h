/* Drilling down: follows the flagged path of the whole target, has the children of its nodes
 * measured on the spare counters, and chooses the node to take stacks on.
 *
 * A turn lasts one interval, and a round gives each turn once. Only a whole round can move the
 * path, so that no child wins by coming first. After the path has moved, a round without stacks
 * surveys the new children: the event that locates a node takes a counter too, and may hold the one
 * extra register that a child needs. */
#pragma once

#include "counters/drill_status.h"
#include "counters/pmu_usage.h"
#include "counters/sanity.h"
#include "counters/value_buffer.h"

struct drill;

/* `base` counts the plan that `request` gave. It and `samplers` outlive the drill. Fails only for
 * want of memory. */
int drill_create(const struct plan_request *request, const struct counter_set *base,
                 const struct sampler_demand *samplers, struct drill **ret);
void drill_destroy(struct drill *drill);

/* An interval ends with these three in turn. The first comes straight after `base` is read. */
void drill_read(struct drill *drill);
/* Straight after values_add for the scope. The whole target comes first. */
void drill_add_values(struct drill *drill, struct value_buffer *buffer, const struct scope *scope,
                      const struct scope_counts *counts);
/* After `base` is updated. */
void drill_advance(struct drill *drill, const struct cpu_list *cpus, bool has_cgroups);

struct drill_status drill_status(const struct drill *drill);
/* As counters_drill_by_short_reads. */
bool drill_needs_short_reads(const struct drill *drill);
/* Adds to a working diagnosis of top-down how far drilling down could go. */
void drill_describe(const struct drill *drill, bool has_cgroups, struct diagnosis *topdown);
