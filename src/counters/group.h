/* One group of a plan, open on one CPU or thread. */
#pragma once

#include "counters/plan.h"
#include "counters/reading.h"

/* All zero is closed. */
struct group {
  int fds[GROUP_EVENTS_MAX];
  size_t count;
  bool user_only; /* the kernel lets us count user mode alone */
  struct reading last;
};

/* On failure `*ret_refused` is the node of the event that did not open. */
int group_open(struct group *group, const struct plan *plan, const struct plan_group *planned,
               const struct event_site *site, int *ret_refused);
void group_close(struct group *group);

/* The change since the last read. After a failure the group is of no more use. */
int group_read(struct group *group, struct change *ret);
