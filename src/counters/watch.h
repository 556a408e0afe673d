/* A plan's groups, kept open on every CPU or thread of one target as those come and go. */
#pragma once

#include "counters/group.h"
#include "kernel/cpu_time.h"
#include "kernel/cpus.h"

#define WATCH_THREADS_MAX 4096

enum site_state {
  SITE_UNUSED,  /* the group is for another kind of core */
  SITE_REFUSED, /* it is wanted here but not open */
  SITE_READ,
};

struct site_group {
  struct group group;
  bool wanted;
  enum site_state state; /* these two describe the last interval */
  struct change change;
};

/* A CPU or a thread. */
struct site {
  int id, socket;
  bool measured;                 /* in the last interval */
  double busy_ns, busy_since_ns; /* whole CPUs only; NAN when unknown */
  struct site_group groups[];    /* as in the plan */
};

/* Why a group of the plan failed to open, as of the last update. */
struct refusal {
  int error; /* 0 when it did not */
  int node;
  unsigned sites;
  int logged_error;
};

struct watch {
  const struct plan *plan;
  const struct catalog *catalog;
  struct target target;
  uint64_t identity; /* as from target_identify */
  struct site **sites;
  size_t site_count, site_capacity;
  struct refusal *refusals; /* by group */
  size_t descriptors_needed;
  unsigned pause, next_pause; /* updates to let pass before descriptors are sought again */
  struct cpu_times times;
  uint64_t since_ns;
  double elapsed_ns;       /* of the last interval */
  double read_ns, blur_ns; /* how long the last read took, and the longer of the last two */
};

/* Copies `target`. The plan and the catalog outlive the watch. */
int watch_create(const struct plan *plan, const struct catalog *catalog,
                 const struct target *target, struct watch **ret);
void watch_destroy(struct watch *watch);

/* Whether the idle task is counted too, as for the host and the root cgroup. */
bool watch_has_whole_cpus(const struct watch *watch);

/* Ends an interval. Returns whether any site was measured in it. */
bool watch_read(struct watch *watch);
/* Opens and closes groups to match `cpus`, or a process's threads. A new `identity` starts over. */
int watch_update(struct watch *watch, uint64_t identity, const struct cpu_list *cpus);
void watch_close(struct watch *watch);
