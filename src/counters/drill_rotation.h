/* Keeps a round of turns going on the spare counters, for as long as there are any. It gives way to
 * everything else: when the target's own groups are multiplexed, it stops. */
#pragma once

#include "counters/drill_set.h"

/* What the counters have to be shared with. */
struct drill_neighbours {
  const struct counter_set *base;
  const struct cpu_list *cpus;
  const struct sampler_demand *samplers;
  const struct event_code *locator; /* or NULL */
  bool has_cgroups;                 /* as scopes */
  bool is_multiplexed;              /* `base` was, in the interval that ended */
};

struct drill_rotation {
  struct drill_turns turns;
  struct drill_set set;
  size_t widest;        /* the most events to try in a turn; lowered when others hold counters */
  unsigned retry_in;    /* intervals until that is forgotten; 0 for no need */
  bool is_waiting;      /* for that, since no turn could be opened */
  bool was_refused;     /* a moment of the running interval went to a turn that had no room */
  size_t spare;         /* counters, as last found */
  const char *obstacle; /* why no turn is running, as a static text, or NULL */
};

/* The rotation must not move. */
void drill_rotation_init(struct drill_rotation *rotation, const struct drill_plan *plan,
                         const struct catalog *catalog);
/* Closes the turns. The next drill_rotation_follow plans them anew. */
void drill_rotation_stop(struct drill_rotation *rotation);
/* Once an interval. `figures` is the same from one stop to the next. */
void drill_rotation_follow(struct drill_rotation *rotation, uint64_t figures,
                           const struct drill_neighbours *neighbours);
/* How many counters it could have. */
size_t drill_rotation_count_spare(const struct drill_neighbours *neighbours);
