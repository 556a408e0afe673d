#include "counters/planner.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static void truncate_plan(struct plan *plan, struct plan_mark mark) {
  while (plan->node_count > mark.nodes) {
    struct plan_node *node = &plan->nodes[--plan->node_count];
    plan->groups[node->group].count -= node->is_counter;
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
  troubles_add(planner->request->troubles, setting, value, &planner->why);
  return 0;
}

int planner_find_event(struct planner *planner, int unit, const char *name,
                       struct event_code *ret) {
  const struct event_source *source =
      catalog_source(planner->request->catalog, unit, planner->request->without_slots);
  struct event event;
  struct problem problem;
  int error = source ? event_find(source, name, &event, &problem) : -ENOENT;
  if (error == -EINVAL)
    diagnosis_set(&planner->why, SIGNAL_BROKEN, "%s", problem.text);
  if (error == 0)
    *ret = event.code;
  return error;
}

int planner_explain_missing(struct planner *planner, const char *name) {
  /* It is too slow to work out for nobody. */
  if (planner->request->troubles)
    catalog_explain_missing(planner->request->catalog, name, &planner->why);
  return -ENOENT;
}

int planner_add_group(struct planner *planner, int unit, const char *name, bool is_users) {
  struct plan *plan = planner->plan;
  if (array_reserve(&plan->groups, &plan->group_capacity, plan->group_count + 1,
                    sizeof *plan->groups) < 0)
    return -ENOMEM;
  struct plan_group *group = &plan->groups[plan->group_count];
  *group = (struct plan_group){.unit = unit, .is_users = is_users};
  snprintf(group->coverage_name, sizeof group->coverage_name, COVERAGE_PREFIX "%s", name);
  return (int)plan->group_count++;
}

int planner_add_node(struct planner *planner, const char *name, struct plan_node node) {
  struct plan *plan = planner->plan;
  if (plan->node_count == PLAN_NODES_MAX) {
    diagnosis_set(&planner->why, SIGNAL_BROKEN, "there are over %d events and formulas",
                  PLAN_NODES_MAX);
    return -ENOSPC;
  }
  if (array_reserve(&plan->nodes, &plan->node_capacity, plan->node_count + 1, sizeof node) < 0 ||
      !(node.name = strdup(name)))
    return -ENOMEM;
  plan->nodes[plan->node_count] = node;
  return (int)plan->node_count++;
}

static bool same_code(const struct event_code *a, const struct event_code *b) {
  return a->type == b->type && a->config == b->config && a->config1 == b->config1 &&
         a->config2 == b->config2 && a->exclude_user == b->exclude_user &&
         a->exclude_kernel == b->exclude_kernel;
}

int planner_find_counter(const struct planner *planner, int group, const struct event_code *code) {
  const struct plan_group *members = &planner->plan->groups[group];
  for (size_t i = 0; i < members->count; i++)
    if (same_code(&planner->plan->nodes[members->counters[i]].code, code))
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
    diagnosis_set(&planner->why, SIGNAL_BROKEN, "its group has over %d events", GROUP_EVENTS_MAX);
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
  *plan = (struct plan){0};
  for (int unit = 0; error == 0 && unit < UNIT_COUNT; unit++)
    error = planner_add_model(&planner, unit);
  if (error == 0 && !request->basic)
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

const char *plan_group_name(const struct plan_group *group) {
  return group->coverage_name + strlen(COVERAGE_PREFIX);
}

const struct plan_group *plan_topdown_group(const struct plan *plan, int unit) {
  int node = plan->quantities[unit][QUANTITY_SLOTS];
  return node == NO_NODE ? NULL : &plan->groups[plan->nodes[node].group];
}

bool plan_same_series(const char *a, const char *b) {
  for (; *a && *b; a++, b++)
    if (*a != *b && (isalnum((unsigned char)*a) || isalnum((unsigned char)*b)))
      return false;
  return *a == *b;
}
