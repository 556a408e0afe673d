/* How much of a CPU's busy time each of its groups saw.
 *
 * The usual scaling by enabled over running time takes the time that a group missed to be like the
 * rest. On a whole CPU that can be far from true. The groups of a cgroup, and a thread's pinned
 * ones, compete only while their owner runs, so the CPU's own groups run through all the idle time
 * and miss busy time alone. Their counts then read low while their running time looks fine.
 *
 * Reference cycles give the busy time that the cycles group saw. The CPU's whole busy time is at
 * least that scaled in the usual way, and at most that plus all the missed time. The scheduler's
 * accounts are coarse, but tell which of the two bounds holds. Between the bounds they are used
 * themselves. So they are below the lower one, where a long rotation gives the cycles group more
 * turns while a cgroup runs. */
#pragma once

#include "counters/counter_set.h"
#include "counters/pmu_usage.h"

#define LEADER_RATES_MAX 8

/* What ran in the cgroup scopes in one interval. All zero is nothing. */
struct cgroup_activity {
  double running_ns[CPUS_MAX];
  /* How fast their groups' leaders, cycles and slots, count. That times other groups too. */
  struct leader_rate {
    struct event_code code;
    double count, running_ns;
  } rates[LEADER_RATES_MAX];
  size_t rate_count;
};

void cgroup_activity_add(struct cgroup_activity *activity, const struct counter_set *cgroup);

/* For a set of whole CPUs that was just read: turns the wanted and seen time of each hardware group
 * into busy time, and sets its displaced time. Fills in `usage`'s fields for whole CPUs. */
void multiplexing_correct(struct counter_set *set, const struct cgroup_activity *cgroups,
                          struct pmu_usage *usage);
