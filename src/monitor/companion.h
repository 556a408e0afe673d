/* The thread that works between reads: it drains the rings, runs the probe and serves tasks, and
 * hands over what it has gathered when an interval ends. */
#pragma once

#include "config/options.h"
#include "counters/catalog.h"
#include "monitor/sampling.h"
#include "output/interval.h"

struct companion;

/* Sampling has begun when this returns. The pointers outlive the companion, except `cpus` and
 * `cgroups`, which are copied. */
int companion_create(const struct options *options, const struct target *target,
                     struct catalog *catalog, const struct cpu_list *cpus,
                     const struct cgroup_list *cgroups, struct companion **ret);
void companion_destroy(struct companion *companion);

/* What the next interval is to go by. */
struct companion_request {
  const struct cpu_list *cpus;
  const struct cgroup_list *cgroups;
  struct cycle_news cycles;
  uint64_t other_cpu_ns;      /* used so far by threads that are not the companion's */
  uint64_t final_patience_ns; /* for the last interval: how long to wait for files */
  bool leave_tasks;           /* with their processes, for the next daemon to report */
};

struct companion_report {
  struct recording *recording; /* the caller's; NULL when there is none to be had */
  struct health health;        /* its own signals and figures; memory is its own alone */
  uint64_t cpu_ns;             /* so far, with its file thread */
};

/* Ends the interval. When the thread does not answer in time, its samples go into the next one.
 * One thread at a time calls this and the next. */
void companion_end_interval(struct companion *companion, const struct companion_request *request,
                            struct companion_report *ret);
/* The health of the last report, or of the start. */
void companion_health(struct companion *companion, struct health *ret);
