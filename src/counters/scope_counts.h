/* The counts of one scope in one interval: scaled site by site, added up, and only then put through
 * the model's formulas. */
#pragma once

#include "counters/counter_set.h"

/* The times of struct delta, over the scope's sites. */
struct group_sum {
  unsigned sites;
  bool incomplete; /* it was not open on one of them */
  double enabled_ns, running_ns, wanted_ns, seen_ns, displaced_ns;
  double scaled_ns; /* the wanted time of the sites where it ran */
};

struct scope_counts {
  const struct plan *plan;
  struct group_sum *groups;
  double *values; /* by node; NAN when unknown */
  unsigned sites;
  bool has_pmu[PMU_INDEX_COUNT]; /* whether the scope has any core of that kind */
  double elapsed_ns;             /* NAN when too uncertain to divide by */
  double busy_ns;                /* by the scheduler's accounts; NAN when unknown */
  double known_busy_ns;          /* the same for the sites where it is known */
  bool whole_cpus, user_only, excludes_guests, went_backwards;
  int dead_counter; /* the first that stood still while its group counted on, or NO_NODE */
  /* The owner may name one that was found dead before. Fewer counts then prove it dead again. */
  int suspect_counter;
};

int scope_counts_init(struct scope_counts *counts, const struct plan *plan);
void scope_counts_deinit(struct scope_counts *counts);

void scope_counts_begin(struct scope_counts *counts, double elapsed_ns);
void scope_counts_add(struct scope_counts *counts, const struct site_counts *site);
/* `whole_cpus` and `skew_ns` are the counter set's. */
void scope_counts_finish(struct scope_counts *counts, bool whole_cpus, double skew_ns);

/* Whether the PMU is in the scope and its model has the quantity. */
bool scope_counts_has(const struct scope_counts *counts, int pmu, enum quantity quantity);
double scope_counts_value(const struct scope_counts *counts, int pmu, enum quantity quantity);
/* The same two for a node of the tree, as a fraction. */
bool scope_counts_has_share(const struct scope_counts *counts, int pmu,
                            const struct tree_node *share);
double scope_counts_share(const struct scope_counts *counts, int pmu,
                          const struct tree_node *share);
/* The sum of one node from each PMU; NAN when one is unknown, or there is none. */
double scope_counts_sum(const struct scope_counts *counts, const int nodes[PMU_INDEX_COUNT]);
double scope_counts_total(const struct scope_counts *counts, enum quantity quantity);
/* The share of its wanted time that the hardware groups of this name saw; NAN if there is none. */
double scope_counts_coverage(const struct scope_counts *counts, const char *group_name);

/* Whether the group hardly ran, though it waited for long. */
bool group_sum_is_surely_starved(const struct group_sum *sum);
/* Whether it was kept from too much of the work for the rest to speak for it. */
bool group_sum_is_displaced(const struct group_sum *sum);
