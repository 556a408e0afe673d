/* Plans a model's counts and shares. A formula that a group lists is worked out from that group's
 * own counters, wherever it is used; any other formula from those of the group that uses it. */
#include "counters/planner.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define NESTING_MAX 16

struct expansion {
  struct planner *planner;
  const struct model *model;
  int pmu;
  unsigned depth;
};

static int place_formula(struct expansion *expansion, const char *name, int group);

static int find_or_add_group(struct expansion *expansion, const char *name) {
  const struct plan *plan = expansion->planner->plan;
  for (size_t i = 0; i < plan->group_count; i++)
    if (plan->groups[i].pmu == expansion->pmu &&
        dictionary_same_name(plan_group_name(&plan->groups[i]), name))
      return (int)i;
  return planner_add_group(expansion->planner, expansion->pmu, name, false);
}

static int place_event(struct expansion *expansion, const char *name, int group) {
  struct planner *planner = expansion->planner;
  struct event_code code;
  int error = planner_find_event(planner, expansion->pmu, name, &code);
  if (error == -ENOENT)
    return planner_explain_missing(planner, name);
  if (error < 0)
    return error;
  int node = planner_count(planner, group, name, &code);
  if (node >= 0 && dictionary_get(&expansion->model->never_zero, name))
    planner->plan->nodes[node].never_zero = true;
  return node;
}

static int place_operands(struct expansion *expansion, const char *name, struct plan_node *node) {
  if (expansion->depth == NESTING_MAX) {
    diagnosis_set(&expansion->planner->why, FEATURE_BROKEN,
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

/* The group in which formula `name` is worked out when `user`, which may be negative, needs it. */
static int choose_group(struct expansion *expansion, const char *name, int user) {
  const struct dictionary *groups = &expansion->model->groups;
  enum plan_fallback fallback = expansion->planner->request->fallback;
  const char *home = dictionary_get(groups, name);
  if (!home || expansion->planner->request->beyond)
    return user >= 0 ? user : find_or_add_group(expansion, name);
  if (fallback < FALLBACK_SPLIT_LEVEL_2)
    return find_or_add_group(expansion, home);

  const struct tree *tree = expansion->planner->plan->tree;
  const struct tree_node *share = tree_find(tree, name);
  /* Each part counts slots for itself, so that its share rests on the same moments. */
  if (dictionary_same_name(name, quantity_names[QUANTITY_SLOTS]) && user >= 0)
    return user;
  const char *topdown = dictionary_get(groups, quantity_names[QUANTITY_SLOTS]);
  if (!topdown || !dictionary_same_name(home, topdown) || !share || share == tree->frontend_bound)
    return find_or_add_group(expansion, home);
  char part[EVENT_NAME_MAX + 1];
  if (fallback >= FALLBACK_SPLIT_LEVEL_1)
    snprintf(part, sizeof part, "%s", share->name);
  else if (share->level > 1)
    snprintf(part, sizeof part, "%.200s_l2", home);
  else
    snprintf(part, sizeof part, "%s", home);
  return find_or_add_group(expansion, part);
}

/* A negative `group` stands for a quantity that no other formula uses. */
static int place_formula(struct expansion *expansion, const char *name, int group) {
  const struct plan *plan = expansion->planner->plan;
  group = choose_group(expansion, name, group);
  if (group < 0)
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

static bool wants_quantity(const struct plan_request *request, enum quantity quantity) {
  if (request->beyond)
    return quantity == QUANTITY_L3_MISS_CYCLES;
  if (quantity == QUANTITY_L3_MISS_CYCLES)
    return !request->basic && request->options->level >= 3;
  return !request->basic || quantity_is_basic(quantity) || quantity == QUANTITY_CPU_TIME ||
         (quantity_is_software_count(quantity) && catalog_pmu_count(request->catalog) == 0);
}

static bool wants_share(const struct plan_request *request, const struct tree_node *share) {
  if (share->remainder_of)
    return false;
  if (request->beyond)
    return share->level > 1 && !plan_group_of_share(request->beyond, 0, share);
  if (request->basic)
    return share->level == 1;
  if (share->family == COUNTER_FRONTEND && request->options->frontend_causes)
    return true;
  return share->level <= 2 || request->options->level >= 3;
}

/* Sets `*ret` only if the model has a usable formula of that name. */
static int add_formula(struct expansion *expansion, const char *name, int *ret) {
  if (!dictionary_get(&expansion->model->formulas, name))
    return 0;
  struct plan_mark mark = planner_mark(expansion->planner);
  int node = place_formula(expansion, name, -1);
  if (node < 0)
    return planner_leave_out(expansion->planner, mark, node, "The model's formula", name);
  *ret = node;
  return 0;
}

static int add_quantities(struct expansion *expansion) {
  int *nodes = expansion->planner->plan->quantities[expansion->pmu];
  for (enum quantity quantity = 0; quantity < QUANTITY_COUNT; quantity++)
    if (wants_quantity(expansion->planner->request, quantity) &&
        add_formula(expansion, quantity_names[quantity], &nodes[quantity]) < 0)
      return -ENOMEM;
  return 0;
}

/* Level by level, because the first groups are the last to go without descriptors. */
static int add_shares(struct expansion *expansion) {
  struct plan *plan = expansion->planner->plan;
  int *nodes = plan->shares[expansion->pmu];
  for (int level = 1; level <= TREE_LEVELS; level++)
    tree_for_each (share, plan->tree)
      if (share->level == level && wants_share(expansion->planner->request, share) &&
          add_formula(expansion, share->name, &nodes[share->index]) < 0)
        return -ENOMEM;
  return 0;
}

/* Part of a breakdown would mislead, so a model that lacks a category gives none. */
static void require_whole_topdown(const struct expansion *expansion) {
  struct planner *planner = expansion->planner;
  int *slots = &planner->plan->quantities[expansion->pmu][QUANTITY_SLOTS];
  int *shares = planner->plan->shares[expansion->pmu];
  const char *missing = *slots == NO_NODE ? quantity_names[QUANTITY_SLOTS] : NULL;
  bool any = false;
  tree_for_each (share, planner->plan->tree) {
    if (share->level > 1 || share->optional)
      continue;
    if (shares[share->index] == NO_NODE)
      missing = share->name;
    else
      any = true;
  }
  if (!missing)
    return;
  if (any) {
    diagnosis_set(&planner->why, FEATURE_BROKEN, "it has no usable formula \"%s\"", missing);
    ignored_settings_add(planner->request->ignored, "Top-down of model", expansion->model->name,
                         &planner->why);
  }
  *slots = NO_NODE;
  tree_for_each (share, planner->plan->tree)
    if (share->level <= 2)
      shares[share->index] = NO_NODE;
}

int planner_add_model(struct planner *planner, int pmu) {
  const struct plan_request *request = planner->request;
  for (enum quantity quantity = 0; quantity < QUANTITY_COUNT; quantity++)
    planner->plan->quantities[pmu][quantity] = NO_NODE;
  tree_for_each (share, planner->plan->tree)
    planner->plan->shares[pmu][share->index] = NO_NODE;
  const struct pmu_events *events = planner_events(planner, pmu);
  if (!events)
    return 0;
  struct expansion expansion = {.planner = planner, .model = events->model, .pmu = pmu};
  if (add_quantities(&expansion) < 0 || add_shares(&expansion) < 0)
    return -ENOMEM;
  if (!request->beyond)
    require_whole_topdown(&expansion);
  return 0;
}
