#include "counters/planner.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static void truncate_plan(struct plan *plan, struct plan_mark mark) {
  while (plan->node_count > mark.nodes) {
    struct plan_node *node = &plan->nodes[--plan->node_count];
    if (node->is_counter)
      plan->groups[node->group].count--;
    free(node->name);
    formula_deinit(&node->formula);
  }
  plan->group_count = mark.groups;
}

struct plan_mark planner_mark(const struct planner *planner) {
  return (struct plan_mark){planner->plan->group_count, planner->plan->node_count};
}

int planner_leave_out(struct planner *planner, struct plan_mark mark, int error,
                      const char *setting, const char *value) {
  truncate_plan(planner->plan, mark);
  if (error == -ENOMEM)
    return error;
  ignored_settings_add(planner->request->ignored, setting, value, &planner->why);
  return 0;
}

const struct pmu_events *planner_events(const struct planner *planner, int pmu) {
  const struct plan_request *request = planner->request;
  bool without_slots = request->fallback >= FALLBACK_NO_SLOTS;
  if (request->beyond && pmu != 0)
    return NULL;
  if (request->beyond)
    return catalog_drill_events(request->catalog, without_slots);
  return catalog_events(request->catalog, pmu, without_slots);
}

int planner_find_event(struct planner *planner, int pmu, const char *name, struct event_code *ret) {
  const struct pmu_events *events = planner_events(planner, pmu);
  struct event event;
  struct problem problem;
  int error = events ? event_find(events, name, &event, &problem) : -ENOENT;
  if (error == -EINVAL)
    diagnosis_set(&planner->why, FEATURE_BROKEN, "%s", problem.text);
  if (error == 0)
    *ret = event.code;
  return error;
}

int planner_explain_missing(struct planner *planner, const char *name) {
  /* It is too slow to work out for nobody. */
  if (planner->request->ignored)
    catalog_explain_missing(planner->request->catalog, name, &planner->why);
  return -ENOENT;
}

int planner_add_group(struct planner *planner, int pmu, const char *name, bool is_users) {
  struct plan *plan = planner->plan;
  if (array_reserve(&plan->groups, &plan->group_capacity, plan->group_count + 1,
                    sizeof *plan->groups) < 0)
    return -ENOMEM;
  struct plan_group *group = &plan->groups[plan->group_count];
  *group = (struct plan_group){.pmu = pmu, .is_users = is_users};
  snprintf(group->coverage_name, sizeof group->coverage_name, COVERAGE_PREFIX "%s", name);
  return (int)plan->group_count++;
}

int planner_add_node(struct planner *planner, const char *name, struct plan_node node) {
  struct plan *plan = planner->plan;
  if (plan->node_count == PLAN_NODES_MAX) {
    diagnosis_set(&planner->why, FEATURE_BROKEN, "there are over %d events and formulas",
                  PLAN_NODES_MAX);
    return -ENOSPC;
  }
  if (array_reserve(&plan->nodes, &plan->node_capacity, plan->node_count + 1, sizeof node) < 0)
    return -ENOMEM;
  node.name = strdup(name);
  if (!node.name)
    return -ENOMEM;
  plan->nodes[plan->node_count] = node;
  return (int)plan->node_count++;
}

bool plan_same_code(const struct event_code *a, const struct event_code *b) {
  return a->type == b->type && a->config == b->config && a->config1 == b->config1 &&
         a->config2 == b->config2 && a->exclude_user == b->exclude_user &&
         a->exclude_kernel == b->exclude_kernel;
}

int planner_find_counter(const struct planner *planner, int group, const struct event_code *code) {
  const struct plan_group *members = &planner->plan->groups[group];
  for (size_t i = 0; i < members->count; i++)
    if (plan_same_code(&planner->plan->nodes[members->counters[i]].code, code))
      return members->counters[i];
  return NO_NODE;
}

int planner_count(struct planner *planner, int group, const char *name,
                  const struct event_code *code) {
  struct plan_group *members = &planner->plan->groups[group];
  int node = planner_find_counter(planner, group, code);
  if (node != NO_NODE)
    return node;
  if (members->count == GROUP_EVENTS_MAX) {
    diagnosis_set(&planner->why, FEATURE_BROKEN, "its group has over %d events", GROUP_EVENTS_MAX);
    return -ENOSPC;
  }
  node = planner_add_node(planner, name,
                          (struct plan_node){.group = group, .is_counter = true, .code = *code});
  if (node >= 0)
    members->counters[members->count++] = node;
  return node;
}

int plan_init(struct plan *plan, const struct plan_request *request) {
  struct planner planner = {.plan = plan, .request = request};
  int error = 0;
  *plan = (struct plan){.fallback = request->fallback, .tree = tree_get()};
  if (!plan->tree)
    return -ENOMEM;
  for (int pmu = 0; error == 0 && pmu < PMU_INDEX_COUNT; pmu++)
    error = planner_add_model(&planner, pmu);
  if (error == 0 && !request->basic && !request->beyond)
    error = planner_add_users(&planner);
  if (error < 0)
    plan_deinit(plan);
  return error;
}

void plan_deinit(struct plan *plan) {
  truncate_plan(plan, (struct plan_mark){0});
  for (size_t i = 0; i < plan->output_count; i++)
    formula_deinit(&plan->outputs[i].formula);
  free(plan->groups);
  free(plan->nodes);
  free(plan->outputs);
  *plan = (struct plan){0};
}

double plan_node_evaluate(const struct plan_node *node, const double *values) {
  double operands[FORMULA_NAMES_MAX];
  for (size_t i = 0; i < node->formula.names.count; i++)
    operands[i] = values[node->operands[i]];
  return formula_evaluate(&node->formula, operands);
}

const char *plan_group_name(const struct plan_group *group) {
  return group->coverage_name + strlen(COVERAGE_PREFIX);
}

const struct plan_group *plan_group_of(const struct plan *plan, int pmu, enum quantity quantity) {
  int node = plan->quantities[pmu][quantity];
  return node == NO_NODE ? NULL : &plan->groups[plan->nodes[node].group];
}

const struct plan_group *plan_group_of_share(const struct plan *plan, int pmu,
                                             const struct tree_node *share) {
  int node = plan->shares[pmu][share->index];
  return node == NO_NODE ? NULL : &plan->groups[plan->nodes[node].group];
}

bool plan_has_level_3(const struct plan *plan) {
  tree_for_each (share, plan->tree)
    if (share->family == COUNTER_TOPDOWN_L3 && plan_group_of_share(plan, 0, share))
      return true;
  return false;
}

int plan_place_in_group(const struct plan *plan, const struct plan_group *group,
                        enum quantity quantity) {
  int node = plan->quantities[group->pmu][quantity];
  while (node != NO_NODE && formula_is_one_name(&plan->nodes[node].formula))
    node = plan->nodes[node].operands[0];
  for (size_t i = 0; i < group->count; i++)
    if (group->counters[i] == node)
      return (int)i;
  return -1;
}

bool plan_same_series(const char *a, const char *b) {
  for (; *a && *b; a++, b++)
    if (*a != *b && (isalnum((unsigned char)*a) || isalnum((unsigned char)*b)))
      return false;
  return *a == *b;
}
