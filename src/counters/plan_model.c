/* Plans a model's quantities. A formula that a group lists is worked out from that group's own
 * counters, wherever it is used; any other formula from those of the group that uses it. */
#include "counters/planner.h"

#include <errno.h>
#include <string.h>

#define NESTING_MAX 16

struct expansion {
  struct planner *planner;
  const struct model *model;
  int unit;
  unsigned depth;
};

static int place_formula(struct expansion *expansion, const char *name, int group);

static int find_or_add_group(struct expansion *expansion, const char *name) {
  const struct plan *plan = expansion->planner->plan;
  for (size_t i = 0; i < plan->group_count; i++)
    if (plan->groups[i].unit == expansion->unit &&
        dictionary_same_name(plan_group_name(&plan->groups[i]), name))
      return (int)i;
  return planner_add_group(expansion->planner, expansion->unit, name, false);
}

static int place_event(struct expansion *expansion, const char *name, int group) {
  struct planner *planner = expansion->planner;
  struct event_code code;
  int error = planner_find_event(planner, expansion->unit, name, &code);
  if (error == -ENOENT)
    return planner_explain_missing(planner, name);
  return error < 0 ? error : planner_count(planner, group, name, &code);
}

static int place_operands(struct expansion *expansion, const char *name, struct plan_node *node) {
  if (expansion->depth == NESTING_MAX) {
    diagnosis_set(&expansion->planner->why, SIGNAL_BROKEN,
                  "formula \"%s\" leads back to itself, or nests over %d deep", name, NESTING_MAX);
    return -ELOOP;
  }
  int placed = 0;
  expansion->depth++;
  for (size_t i = 0; placed >= 0 && i < node->formula.names.count; i++) {
    const char *operand = node->formula.names.items[i];
    /* Inside a formula, its own name means the event of that name. */
    if (dictionary_get(&expansion->model->formulas, operand) &&
        !dictionary_same_name(operand, name))
      placed = place_formula(expansion, operand, node->group);
    else
      placed = place_event(expansion, operand, node->group);
    node->operands[i] = placed;
  }
  expansion->depth--;
  return placed;
}

/* A negative `group` stands for a quantity that no other formula uses. */
static int place_formula(struct expansion *expansion, const char *name, int group) {
  const struct plan *plan = expansion->planner->plan;
  const char *home = dictionary_get(&expansion->model->groups, name);
  if ((home || group < 0) && (group = find_or_add_group(expansion, home ? home : name)) < 0)
    return group;
  for (size_t i = 0; i < plan->node_count; i++)
    if (!plan->nodes[i].is_counter && plan->nodes[i].group == group &&
        dictionary_same_name(plan->nodes[i].name, name))
      return (int)i;
  struct plan_node node = {.group = group};
  struct problem problem;
  int placed =
      formula_parse(dictionary_get(&expansion->model->formulas, name), &node.formula, &problem);
  if (placed >= 0)
    placed = place_operands(expansion, name, &node);
  if (placed >= 0)
    placed = planner_add_node(expansion->planner, name, node);
  if (placed < 0)
    formula_deinit(&node.formula);
  return placed;
}

static bool is_wanted(const struct plan_request *request, enum quantity quantity) {
  if (!request->basic)
    return quantity < QUANTITY_CAUSES || request->options->frontend_causes;
  return quantity_is_basic(quantity) || quantity == QUANTITY_CPU_TIME ||
         (quantity_is_software_count(quantity) && catalog_pmu_count(request->catalog) == 0);
}

/* Part of a breakdown would mislead, so a model that lacks a category gives none. */
static void require_whole_topdown(struct planner *planner, const char *model, int *nodes) {
  enum quantity missing = nodes[QUANTITY_SLOTS] == NO_NODE ? QUANTITY_SLOTS : QUANTITY_COUNT;
  bool any = false;
  for (enum quantity category = QUANTITY_LEVEL_1; category < QUANTITY_SMT_CONTENTION; category++) {
    any |= nodes[category] != NO_NODE;
    missing = nodes[category] == NO_NODE ? category : missing;
  }
  if (missing == QUANTITY_COUNT)
    return;
  if (any) {
    diagnosis_set(&planner->why, SIGNAL_BROKEN, "it has no usable formula \"%s\"",
                  quantity_names[missing].own);
    troubles_add(planner->request->troubles, "Top-down of model", model, &planner->why);
  }
  nodes[QUANTITY_SLOTS] = NO_NODE;
  for (enum quantity quantity = QUANTITY_LEVEL_1; quantity < QUANTITY_CAUSES; quantity++)
    nodes[quantity] = NO_NODE;
}

int planner_add_model(struct planner *planner, int unit) {
  const struct plan_request *request = planner->request;
  const struct event_source *source =
      catalog_source(request->catalog, unit, request->without_slots);
  struct expansion expansion = {planner, source ? source->model : NULL, unit, 0};
  int *nodes = planner->plan->quantities[unit];
  for (enum quantity quantity = 0; quantity < QUANTITY_COUNT; quantity++) {
    const char *name = quantity_names[quantity].own;
    nodes[quantity] = NO_NODE;
    if (!source || !is_wanted(request, quantity) || !dictionary_get(&source->model->formulas, name))
      continue;
    struct plan_mark mark = planner_mark(planner);
    int node = place_formula(&expansion, name, -1);
    if (node >= 0)
      nodes[quantity] = node;
    else if (planner_leave_out(planner, mark, node, "The model's formula", name) < 0)
      return -ENOMEM;
  }
  if (source)
    require_whole_topdown(planner, source->model->name, nodes);
  return 0;
}
