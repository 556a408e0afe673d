/* What drilling down can work out beyond the target's own plan, and how to divide the events that
 * this takes into turns on the spare counters. */
#pragma once

#include "counters/spare_counters.h"

/* A figure is a node of the tree, by its index, or this one. */
#define FIGURE_L3_MISS_CYCLES TREE_NODES_MAX
#define FIGURES_MAX (TREE_NODES_MAX + 1)
#define DRILL_EVENTS_MAX 64
#define DRILL_TURNS_MAX 32

/* Sets of figures and of events have a bit for each. */
static inline uint64_t bit_of(size_t index) {
  return UINT64_C(1) << index;
}

/* Where a counter of the formulas gets its count. */
struct count_source {
  int base_node; /* of the target's own plan, or NO_NODE */
  int event;     /* otherwise */
};

struct drill_plan {
  struct plan formulas;         /* its groups are never opened: each gathers one figure's events */
  struct count_source *sources; /* by node of `formulas` */
  int events[DRILL_EVENTS_MAX]; /* a node for each event that the target's own plan lacks */
  size_t event_count;
  uint64_t figures;
  int figure_nodes[FIGURES_MAX];
  uint64_t figure_events[FIGURES_MAX];
};

/* A figure's events share a turn if they fit in one. Otherwise they are spread over several. */
struct drill_turns {
  size_t count;
  uint64_t events[DRILL_TURNS_MAX];
  uint64_t due[DRILL_TURNS_MAX]; /* the figures that can be worked out after each turn */
  uint64_t figures;              /* all of those */
  size_t widest;                 /* the most events in one turn */
};

/* `base` is what `request` gave. Fails only for want of memory. Call drill_plan_deinit anyway. */
int drill_plan_init(struct drill_plan *plan, struct plan_request request, const struct plan *base);
void drill_plan_deinit(struct drill_plan *plan);

/* The group that counts `events`, in the order of their bits. */
struct plan_group drill_plan_group(const struct drill_plan *plan, uint64_t events);
/* Leaves out a figure with an event that does not fit even alone. */
void drill_plan_divide(const struct drill_plan *plan, uint64_t figures,
                       struct spare_counters *spare, size_t widest, struct drill_turns *ret);
