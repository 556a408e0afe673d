/* The work between reads: drains the rings, runs the probe and serves tasks, all into one
 * recording. One thread at a time uses it. */
#pragma once

#include "config/options.h"
#include "counters/catalog.h"
#include "monitor/sampling.h"
#include "output/interval.h"

/* How to end an interval, and what the next is to go by. */
struct orders {
  struct cpu_list cpus;
  struct cgroup_list cgroups;
  struct cycle_news cycles;
  uint64_t other_cpu_ns;      /* used so far by threads that are not the gatherer's */
  uint64_t final_patience_ns; /* for the last interval: how long to wait for files */
  bool leave_tasks;           /* with their processes, for the next daemon to report */
};

struct gatherer_report {
  struct recording *recording; /* the caller's; NULL when there is none to be had */
  struct health health;        /* its own signals and figures; memory is its own alone */
  uint64_t cpu_ns;             /* so far, of the calling thread and the file thread */
};

struct gatherer;

/* Opens no event yet. The arguments outlive the result. */
int gatherer_create(const struct options *options, const struct target *target,
                    struct catalog *catalog, int call_fd, struct gatherer **ret);
/* Leaves the file thread behind if it is still busy after `patience_ns`. Accepts NULL. */
void gatherer_destroy(struct gatherer *gatherer, uint64_t patience_ns);

/* Takes over `orders->cgroups`. */
void gatherer_take_orders(struct gatherer *gatherer, struct orders *orders);
/* Opens and reopens what they call for, which can be slow. */
void gatherer_follow_orders(struct gatherer *gatherer);
/* Returns once `call_fd` may be readable. */
void gatherer_work(struct gatherer *gatherer);
void gatherer_end_interval(struct gatherer *gatherer, struct gatherer_report *ret);
void gatherer_health(struct gatherer *gatherer, struct health *ret);
