/* What this machine's CPU can count: its model, its core PMUs and the names of their events.
 * Any thread may query a catalog. */
#pragma once

#include "base/problem.h"
#include "counters/events.h"
#include "counters/ignored_settings.h"
#include "counters/options.h"
#include "counters/tree.h"
#include "kernel/perf.h"

struct catalog;

/* Fails only for want of memory. A machine with no PMU still has software events, and a Model or
 * EventList file that cannot be used is left out and reported through counters' health. */
int catalog_create(const struct counter_options *options, struct catalog **ret);
/* The same for a given CPU, whose PMUs are described in the folder `devices`. */
int catalog_create_for(const struct counter_options *options, const struct cpu_id *cpu,
                       const char *devices, struct catalog **ret);
void catalog_destroy(struct catalog *catalog);

/* For people: the CPU, the model chosen for it and its PMUs, in one line. */
const char *catalog_describe(const struct catalog *catalog);

struct sampling_event {
  struct event_code code; /* for "memloads" the caller puts the threshold in config1 */
  unsigned precise_ip;
  bool needs_auxiliary; /* which must lead the group */
  struct event_code auxiliary;
  uint64_t suggested_period; /* 0 when nothing is known */
};

/* How to sample `name` on `cpu`: "cycles", "memloads", "frontend", a top-down node or anything that
 * Event takes. Otherwise -ENOENT, and `why` is unsupported (not on this hardware) or broken (no
 * such name). */
int catalog_sampling_event(struct catalog *catalog, const char *name, int cpu,
                           struct sampling_event *ret, struct diagnosis *why);

/* A `pmu` is an index: of a core PMU, from 0 up, or this one for the kernel's own events. */
#define PMU_SOFTWARE PMUS_MAX
#define PMU_INDEX_COUNT (PMUS_MAX + 1)

const struct cpu_id *catalog_cpu(const struct catalog *catalog);
int catalog_pmu_count(const struct catalog *catalog);
/* The PMU of an online CPU, or -ENODEV. A negative `cpu` takes the first. */
int catalog_pmu_of_cpu(const struct catalog *catalog, int cpu);
/* NULL for a PMU that this machine lacks. `without_slots` is as in struct model_host. */
const struct pmu_events *catalog_events(const struct catalog *catalog, int pmu, bool without_slots);
/* Those of the first PMU, by the model that it would have with Level 3. For LEVEL_AUTO alone. */
const struct pmu_events *catalog_drill_events(const struct catalog *catalog, bool without_slots);
/* Whether the first PMU can sample an event that locates `node`. */
bool catalog_find_locator(struct catalog *catalog, const struct tree_node *node,
                          struct event_code *ret);
/* The Model and EventList files that were left out. */
const struct ignored_settings *catalog_ignored_files(const struct catalog *catalog);

void catalog_explain_no_pmu(struct diagnosis *ret);
/* Says why event_find gave -ENOENT for `name`, and suggests the nearest names. */
void catalog_explain_missing(struct catalog *catalog, const char *name, struct diagnosis *ret);
