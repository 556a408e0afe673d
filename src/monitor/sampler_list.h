/* The samplers that the options call for, kept open as the target, the CPUs and the competition for
 * counters change, and kept at a fitting period. A sampler_reader empties their rings. */
#pragma once

#include "monitor/sampler.h"
#include "recording/interval.h"

#define SAMPLERS_MAX (STACK_EVENTS_MAX + 2)

/* Whoever empties the rings. */
struct sampler_reader {
  void *context;
  /* Called before a sampler is closed or gets a new period. */
  void (*drain)(void *context);
  /* Enables a sampler that has just opened. An error closes it. */
  int (*start)(void *context, struct sampler *sampler);
};

struct sampler_list {
  struct sampler_plan plan;
  struct sampler items[SAMPLERS_MAX]; /* process events first, if there are stacks */
  size_t count;
  struct sampler_reader reader; /* all zero when events are only opened, for a diagnosis */

  uint64_t cpus_generation;
  bool target_missing;
  struct diagnosis why_missing;
  unsigned intervals_short; /* of descriptors, in a row */
  size_t unsampled_threads; /* the most that were left out at one time */
  uint64_t multiplexed_until_ns;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the name is being declared */
#define for_each_sampler(each, list)                                                               \
  for (struct sampler *each = (list)->items; (each) < (list)->items + (list)->count; (each)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Opens no event yet. The arguments outlive the list, which must not move. Call sampler_list_deinit
 * whether or not it fails. */
int sampler_list_init(struct sampler_list *list, const struct options *options,
                      const struct target *target, struct catalog *catalog);
void sampler_list_deinit(struct sampler_list *list);

/* What the samplers of these options would take of the PMU. */
int sampler_list_find_demand(const struct options *options, const struct target *target,
                             struct catalog *catalog, struct sampler_demand *ret);

/* Before sampler_list_follow: the node for the event "bottleneck" to sample on, or NULL. */
void sampler_list_locate(struct sampler_list *list, const struct tree_node *node);
/* Before an interval: opens what is not open, and reopens what no longer fits. `usage` is that of
 * the interval before, and NULL for the first. */
void sampler_list_follow(struct sampler_list *list, const struct cpu_list *cpus,
                         const struct pmu_usage *usage);
/* Gives each sampler the period that it should have now. Call straight after a drain. */
void sampler_list_fit_periods(struct sampler_list *list);

/* Stacks of any kind need process events. */
bool sampler_list_has_process_events(const struct sampler_list *list);
/* Fills in the stacks and memloads features, and the frequency. */
void sampler_list_describe(struct sampler_list *list, struct health *health);
