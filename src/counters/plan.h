/* Which events to count in which groups, and the arithmetic that leads from them to values. */
#pragma once

#include "counters/catalog.h"
#include "counters/event_name.h"
#include "counters/formula.h"
#include "counters/quantity.h"
#include "counters/tree.h"

#define PLAN_NODES_MAX 4096
#define NO_NODE (-1)
#define COVERAGE_PREFIX "coverage_"

/* Ways to count top-down on ever less of a PMU. Each includes those before it. */
enum plan_fallback {
  FALLBACK_NONE,
  FALLBACK_NO_SLOTS,      /* general counters in place of slots and its metrics */
  FALLBACK_SPLIT_LEVEL_2, /* level 2 in a group of its own */
  FALLBACK_SPLIT_LEVEL_1, /* a group for each share */
};

/* Counters that the kernel runs all together or not at all. */
struct plan_group {
  char coverage_name[sizeof COVERAGE_PREFIX + EVENT_NAME_MAX];
  int pmu;
  bool is_users;
  size_t count;
  int counters[GROUP_EVENTS_MAX]; /* nodes, the leader first */
};

/* A counter, or a model's formula over earlier nodes. */
struct plan_node {
  char *name;
  int group;
  bool is_counter;
  bool never_zero; /* all real work makes it count */
  struct event_code code;
  struct formula formula;
  int operands[FORMULA_NAMES_MAX];
};

/* A user's Metric, or an Event as a formula of one name. */
struct plan_output {
  const char *name;
  bool is_metric;
  struct formula formula;
  struct plan_operand {
    bool is_seconds;
    int nodes[PMU_INDEX_COUNT]; /* to be added up */
  } operands[FORMULA_NAMES_MAX];
};

struct plan {
  enum plan_fallback fallback;
  struct plan_group *groups;
  size_t group_count, group_capacity;
  struct plan_node *nodes;
  size_t node_count, node_capacity;
  struct plan_output *outputs;
  size_t output_count, output_capacity;
  int quantities[PMU_INDEX_COUNT][QUANTITY_COUNT]; /* nodes */
  const struct tree *tree;
  int shares[PMU_INDEX_COUNT][TREE_NODES_MAX]; /* the node of each of the tree's */
};

struct plan_request {
  struct catalog *catalog;
  const struct counter_options *options; /* outlives the plan */
  bool basic;                            /* level 1 and IPC alone, as for a cgroup scope */
  enum plan_fallback fallback;
  /* If set, only what drilling down can add to that plan, each figure in a group of its own. */
  const struct plan *beyond;
  struct ignored_settings *ignored; /* gets what had to be left out; optional */
};

/* Fails only for want of memory. */
int plan_init(struct plan *plan, const struct plan_request *request);
void plan_deinit(struct plan *plan);

/* Works out a formula's node. `values` is by node, and holds those before it. */
double plan_node_evaluate(const struct plan_node *node, const double *values);

const char *plan_group_name(const struct plan_group *group);
/* The group that a quantity is worked out in on that PMU, or NULL. */
const struct plan_group *plan_group_of(const struct plan *plan, int pmu, enum quantity quantity);
/* The same for a node of the tree. */
const struct plan_group *plan_group_of_share(const struct plan *plan, int pmu,
                                             const struct tree_node *share);
/* Beyond the frontend causes. */
bool plan_has_level_3(const struct plan *plan);
/* The place in `group` of the one counter that a quantity is, or -1. */
int plan_place_in_group(const struct plan *plan, const struct plan_group *group,
                        enum quantity quantity);
bool plan_same_code(const struct event_code *a, const struct event_code *b);
/* Whether two names become the same in a series. */
bool plan_same_series(const char *a, const char *b);
