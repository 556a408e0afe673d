/* A plan's groups, kept open on every CPU or thread of one target. The event set follows those
 * sites as they come and go; this decides which groups each one gets, and reads them. */
#pragma once

#include "counters/group.h"
#include "counters/turns.h"
#include "kernel/cpu_time.h"
#include "kernel/event_set.h"

#define COUNTED_THREADS_MAX 4096

enum group_state {
  GROUP_UNUSED,   /* it is for another kind of core */
  GROUP_NOT_OPEN, /* though it is wanted here */
  GROUP_READ,
};

struct site_group {
  struct group group;
  bool wanted;
  enum group_state state; /* these two describe the last interval */
  struct delta delta;
};

/* The groups on one CPU or thread. */
struct site_counts {
  bool prepared;
  int cpu, socket;   /* -1 for a thread */
  bool measured;     /* in the last interval */
  double busy_share; /* of that interval, by the scheduler; NAN unless this is a whole CPU */
  struct cpu_time last_time;
  struct site_group groups[]; /* as in the plan */
};

/* Why a group of the plan failed to open, as of the last update. */
struct open_failure {
  int error; /* 0 when it did not */
  int node;
  unsigned sites;
  int logged_error;
};

struct counter_set {
  const struct plan *plan;
  const struct catalog *catalog;
  struct target target;
  struct turns turns;
  struct event_set events;
  struct open_failure *failures; /* by group */
  size_t descriptors_needed;
  unsigned backoff, next_backoff; /* updates to let pass before descriptors are sought again */
  struct cpu_times times;
  bool missed_only_busy_time[PMUS_MAX]; /* in the last interval; see multiplexing.h */
  uint64_t since_ns;
  double elapsed_ns;       /* of the last interval */
  double read_ns, skew_ns; /* how long the last read took, and the longer of the last two */
};

/* Copies `target`. The plan and the catalog outlive the set. */
int counter_set_create(const struct plan *plan, const struct catalog *catalog,
                       const struct target *target, struct counter_set **ret);
void counter_set_destroy(struct counter_set *set);

/* Before the first update of a process's set: has its groups go before the flexible ones of each
 * CPU. They become flexible again if one ever finds no room. */
int counter_set_pin(struct counter_set *set);
/* Moves on to the next turn of the pinned groups, if there is more than one. */
void counter_set_rotate(struct counter_set *set);

static inline size_t counter_set_size(const struct counter_set *set) {
  return set->events.count;
}

static inline struct site_counts *counter_set_site(const struct counter_set *set, size_t index) {
  return set->events.members[index].events;
}

/* Whether the idle task is counted too, as for the host and the root cgroup. */
bool counter_set_has_whole_cpus(const struct counter_set *set);

/* Whether the last update left any group unopened with this negative errno. */
bool counter_set_failed_with(const struct counter_set *set, int error);

/* Ends an interval. Returns whether any site was measured in it. */
bool counter_set_read(struct counter_set *set);
/* Opens and closes groups to match `cpus`, or a process's threads. A new `identity` starts over. */
int counter_set_update(struct counter_set *set, uint64_t identity, const struct cpu_list *cpus);
void counter_set_close(struct counter_set *set);
