/* What this machine's CPU can count: its model, its core PMUs and the names of their events.
 * Any thread may query a catalog. */
#pragma once

#include "base/problem.h"
#include "counters/options.h"
#include "kernel/perf.h"

struct catalog;

/* Fails only for want of memory. A machine with no PMU still has software events, and a Model or
 * EventList file that cannot be used is logged, left out and reported through counters' health. */
int catalog_create(const struct counter_options *options, struct catalog **ret);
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

/* How to sample `name` on `cpu`: "cycles", "memloads", "frontend" or anything that Event takes.
 * Otherwise -ENOENT, and `why` is unsupported (not on this hardware) or broken (no such name). */
int catalog_sampling_event(struct catalog *catalog, const char *name, int cpu,
                           struct sampling_event *ret, struct diagnosis *why);
