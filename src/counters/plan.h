/* Which events to count in which groups, and the arithmetic that leads from them to values. */
#pragma once

#include "counters/catalog.h"
#include "counters/event_name.h"
#include "counters/formula.h"
#include "counters/quantity.h"

#define PLAN_NODES_MAX 4096
#define NO_NODE (-1)
#define COVERAGE_PREFIX "coverage_"

/* Counters that the kernel runs all together or not at all. */
struct plan_group {
  char coverage_name[sizeof COVERAGE_PREFIX + EVENT_NAME_MAX];
  int unit;
  bool is_users;
  size_t count;
  int counters[GROUP_EVENTS_MAX]; /* nodes, the leader first */
};

/* A counter, or a model's formula over earlier nodes. */
struct plan_node {
  char *name;
  int group;
  bool is_counter;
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
    int nodes[UNIT_COUNT]; /* to be added up */
  } operands[FORMULA_NAMES_MAX];
};

struct plan {
  struct plan_group *groups;
  size_t group_count, group_capacity;
  struct plan_node *nodes;
  size_t node_count, node_capacity;
  struct plan_output *outputs;
  size_t output_count, output_capacity;
  int quantities[UNIT_COUNT][QUANTITY_COUNT]; /* nodes */
};

struct plan_request {
  struct catalog *catalog;
  const struct counter_options *options; /* outlives the plan */
  bool basic;                            /* level 1 and IPC alone, as for a cgroup scope */
  bool without_slots;
  struct troubles *troubles; /* gets what had to be left out; optional */
};

/* Fails only for want of memory. */
int plan_init(struct plan *plan, const struct plan_request *request);
void plan_deinit(struct plan *plan);

const char *plan_group_name(const struct plan_group *group);
/* The group that holds top-down on that unit, or NULL. */
const struct plan_group *plan_topdown_group(const struct plan *plan, int unit);
/* Whether two names become the same in a series. */
bool plan_same_series(const char *a, const char *b);
