/* The turns of drilling down, as groups that stay open on every CPU or thread of the target. One
 * turn is enabled at a time, so the kernel has nothing to multiplex. */
#pragma once

#include "counters/drill_plan.h"

/* What the enabled turn counted in one scope, in the order of its events' bits. */
struct turn_counts {
  double running_ns;
  double counts[GROUP_EVENTS_MAX];
};

/* Fill in the first four, and leave the rest zero. The set must not move while it is open. */
struct drill_set {
  const struct drill_plan *plan;
  const struct drill_turns *turns;
  const struct catalog *catalog;
  bool pinned;

  struct event_set events;
  size_t turn;
  int error; /* of the last read */
};

/* Opens what is missing on the target of `base`. A failure closes the set, and is -GROUP_NO_ROOM
 * when the kernel had no counters for a turn. */
int drill_set_follow(struct drill_set *set, const struct counter_set *base,
                     const struct cpu_list *cpus);
void drill_set_close(struct drill_set *set);

static inline bool drill_set_is_open(const struct drill_set *set) {
  return set->events.count > 0;
}

/* Ends an interval. */
void drill_set_read(struct drill_set *set);
/* For the whole target or a socket. */
struct turn_counts drill_set_sum(const struct drill_set *set, const struct scope *scope);
void drill_set_rotate(struct drill_set *set);
