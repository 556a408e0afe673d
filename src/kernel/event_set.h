/* Keeps events open on a target that changes.
 *
 * The kernel opens an event on one site: a CPU for the host or a cgroup, a thread for a process.
 * A set has one member for each site of its target, and knows how sites come and go: CPUs go
 * offline, a cgroup is made anew, a process starts threads while we attach to it. Which events a
 * member holds is up to the set's owner, who opens and closes them when called back. */
#pragma once

#include "kernel/cpus.h"
#include "kernel/perf.h"

struct event_member {
  struct event_site site; /* a cgroup's descriptor in it is valid only while `open` runs */
  void *events;           /* the owner's `events_size` bytes: zero at first, and never moved */
  bool dead;              /* the owner sets it to have a CPU's member replaced */
};

struct event_set_options {
  const struct target *target; /* outlives the set */
  size_t events_size;
  /* A thread gets a member for each CPU, as rings need, instead of one that follows it. */
  bool threads_on_each_cpu;
  size_t max_threads; /* the owner counts those beyond it as drops */

  void *owner;
  /* Opens what is not open yet, on all members. An error closes the set. */
  int (*open)(void *owner, struct event_member *members, size_t count);
  /* Also called for a member on which nothing was opened. */
  void (*close)(void *owner, struct event_member *member);
};

/* Fill in `options` and leave the rest zero. */
struct event_set {
  struct event_set_options options;
  uint64_t identity; /* of the target, as from target_identify */
  struct event_member *members;
  size_t count, capacity;
  size_t thread_count; /* of a process when the set was opened, those beyond the cap included */
};

/* Brings the members in line with the target; a new `identity` starts over.
 *
 * For the host or a cgroup, they follow `cpus`, and `open` is called every time. A process is
 * opened once, since its later threads inherit the events: close the set to open it anew. */
int event_set_follow(struct event_set *set, uint64_t identity, const struct cpu_list *cpus);
/* How many threads of a process got no member. */
size_t event_set_threads_left_out(const struct event_set *set);
/* Frees everything. The set can follow its target again afterwards. */
void event_set_close(struct event_set *set);
