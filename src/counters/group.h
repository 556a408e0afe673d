/* One group of a plan, open on one CPU or thread. */
#pragma once

#include "counters/plan.h"
#include "counters/reading.h"

#include <errno.h>

/* The errno for a pinned group that found no room on the PMU, and so has stopped. */
#define GROUP_NO_ROOM EXFULL

enum group_mode { GROUP_FLEXIBLE, GROUP_PINNED, GROUP_PINNED_DISABLED };

/* All zero is closed. */
struct group {
  int fds[GROUP_EVENTS_MAX];
  size_t count;
  bool user_only; /* the kernel lets us count user mode alone */
  bool excludes_guests;
  struct reading last;
};

/* On failure `*ret_refused` is the node of the event that did not open. */
int group_open(struct group *group, const struct plan *plan, const struct plan_group *planned,
               const struct event_site *site, enum group_mode mode, int *ret_refused);
void group_close(struct group *group);
/* How many descriptors below the limit no group may take. */
size_t group_descriptors_spared(void);

/* Also for the copies that children inherited. Does nothing to a closed group. */
int group_set_enabled(const struct group *group, bool enabled);
/* The change since the last read. After a failure the group is of no more use. */
int group_read(struct group *group, struct delta *ret);
