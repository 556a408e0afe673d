/* The counts of one scope in one interval: scaled site by site, added up, and only then put through
 * the model's formulas. */
#pragma once

#include "counters/watch.h"

struct tally_group {
  unsigned sites;
  bool incomplete; /* it was not open on one of them */
  double enabled_ns, running_ns;
  double scaled_ns; /* the enabled time of the sites where it ran */
};

struct tally {
  const struct plan *plan;
  struct tally_group *groups;
  double *values; /* by node; NAN when unknown */
  unsigned sites;
  bool has_unit[UNIT_COUNT]; /* whether the scope has any core of that kind */
  double elapsed_ns;         /* NAN when too uncertain to divide by */
  double busy_ns;            /* by the scheduler's accounts; NAN when unknown */
  double known_busy_ns;      /* the same for the sites where it is known */
  bool user_only, went_backwards;
};

int tally_init(struct tally *tally, const struct plan *plan);
void tally_deinit(struct tally *tally);

void tally_begin(struct tally *tally, double elapsed_ns);
void tally_add(struct tally *tally, const struct site *site);
/* `whole_cpus` and `blur_ns` are the watch's. */
void tally_finish(struct tally *tally, bool whole_cpus, double blur_ns);

/* Whether the unit is in the scope and its model has the quantity. */
bool tally_has(const struct tally *tally, int unit, enum quantity quantity);
double tally_value(const struct tally *tally, int unit, enum quantity quantity);
/* The sum of one node from each unit; NAN when one is unknown, or there is none. */
double tally_sum(const struct tally *tally, const int nodes[UNIT_COUNT]);
double tally_total(const struct tally *tally, enum quantity quantity);
