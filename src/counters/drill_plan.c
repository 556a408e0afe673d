#include "counters/drill_plan.h"

struct divider {
  const struct drill_plan *plan;
  struct spare_counters *spare;
  size_t widest;
  struct drill_turns *turns;
};

static int find_in_base(const struct plan *base, const struct event_code *code) {
  for (size_t i = 0; i < base->node_count; i++) {
    const struct plan_node *node = &base->nodes[i];
    if (node->is_counter && base->groups[node->group].pmu == 0 && plan_same_code(&node->code, code))
      return (int)i;
  }
  return NO_NODE;
}

/* Negative when there are too many. */
static int find_or_add_event(struct drill_plan *plan, int node) {
  const struct plan_node *nodes = plan->formulas.nodes;
  for (size_t i = 0; i < plan->event_count; i++)
    if (plan_same_code(&nodes[plan->events[i]].code, &nodes[node].code))
      return (int)i;
  if (plan->event_count == DRILL_EVENTS_MAX)
    return -1;
  plan->events[plan->event_count] = node;
  return (int)plan->event_count++;
}

static void add_figure(struct drill_plan *plan, const struct plan *base, size_t figure, int node) {
  if (node == NO_NODE)
    return;
  const struct plan *formulas = &plan->formulas;
  const struct plan_group *group = &formulas->groups[formulas->nodes[node].group];
  for (size_t i = 0; i < group->count; i++) {
    int counter = group->counters[i];
    int base_node = find_in_base(base, &formulas->nodes[counter].code);
    int event = base_node == NO_NODE ? find_or_add_event(plan, counter) : -1;
    if (base_node == NO_NODE && event < 0)
      return;
    plan->sources[counter] = (struct count_source){.base_node = base_node, .event = event};
    if (event >= 0)
      plan->figure_events[figure] |= bit_of((size_t)event);
  }
  plan->figure_nodes[figure] = node;
  plan->figures |= bit_of(figure);
}

int drill_plan_init(struct drill_plan *plan, struct plan_request request, const struct plan *base) {
  *plan = (struct drill_plan){0};
  request.beyond = base;
  if (plan_init(&plan->formulas, &request) < 0)
    return -ENOMEM;
  const struct plan *formulas = &plan->formulas;
  plan->sources = calloc(formulas->node_count + 1, sizeof *plan->sources);
  if (!plan->sources)
    return -ENOMEM;
  tree_for_each (node, formulas->tree)
    add_figure(plan, base, node->index, formulas->shares[0][node->index]);
  add_figure(plan, base, FIGURE_L3_MISS_CYCLES, formulas->quantities[0][QUANTITY_L3_MISS_CYCLES]);
  return 0;
}

void drill_plan_deinit(struct drill_plan *plan) {
  plan_deinit(&plan->formulas);
  free(plan->sources);
  plan->sources = NULL;
}

struct plan_group drill_plan_group(const struct drill_plan *plan, uint64_t events) {
  struct plan_group group = {0};
  for (size_t i = 0; i < plan->event_count && group.count < GROUP_EVENTS_MAX; i++)
    if (events & bit_of(i))
      group.counters[group.count++] = plan->events[i];
  return group;
}

static size_t size_of(uint64_t set) {
  return (size_t)__builtin_popcountll(set);
}

static bool fits(const struct divider *divider, uint64_t events) {
  if (size_of(events) > divider->widest)
    return false;
  struct plan_group group = drill_plan_group(divider->plan, events);
  return spare_counters_hold(divider->spare, &divider->plan->formulas, &group);
}

/* The first turn that counts all of `events`, or the count of turns. */
static size_t find_turn(const struct drill_turns *turns, uint64_t events) {
  size_t turn = 0;
  while (turn < turns->count && (events & ~turns->events[turn]))
    turn++;
  return turn;
}

/* Sees to it that some turn counts all of `events`. */
static bool place_together(const struct divider *divider, uint64_t events) {
  struct drill_turns *turns = divider->turns;
  if (events == 0 || find_turn(turns, events) < turns->count)
    return true;
  for (size_t turn = 0; turn <= turns->count && turn < DRILL_TURNS_MAX; turn++) {
    if (!fits(divider, turns->events[turn] | events))
      continue;
    turns->events[turn] |= events;
    turns->count = LARGER(turns->count, turn + 1);
    turns->widest = LARGER(turns->widest, size_of(turns->events[turn]));
    return true;
  }
  return false;
}

static bool place_apart(const struct divider *divider, uint64_t events) {
  struct drill_turns before = *divider->turns;
  for (size_t i = 0; i < divider->plan->event_count; i++) {
    if (!place_together(divider, events & bit_of(i))) {
      *divider->turns = before;
      return false;
    }
  }
  return true;
}

/* In each turn that has all its events, or else in the turn that brings the last of them. */
static void mark_due(struct drill_turns *turns, size_t figure, uint64_t events) {
  bool is_spread = find_turn(turns, events) == turns->count;
  uint64_t counted = 0;
  for (size_t turn = 0; turn < turns->count; turn++) {
    counted = turns->events[turn] | (is_spread ? counted : 0);
    if (events & ~counted)
      continue;
    turns->due[turn] |= bit_of(figure);
    turns->figures |= bit_of(figure);
    if (is_spread)
      return;
  }
}

void drill_plan_divide(const struct drill_plan *plan, uint64_t figures,
                       struct spare_counters *spare, size_t widest, struct drill_turns *ret) {
  *ret = (struct drill_turns){0};
  const struct divider divider = {
      .plan = plan, .spare = spare, .widest = SMALLER(widest, GROUP_EVENTS_MAX), .turns = ret};
  uint64_t placed = 0;
  for (size_t i = 0; i < FIGURES_MAX; i++)
    if (figures & bit_of(i) && place_together(&divider, plan->figure_events[i]))
      placed |= bit_of(i);
  /* These come second, to use what the others count anyway and the room that they leave. */
  for (size_t i = 0; i < FIGURES_MAX; i++)
    if (figures & ~placed & bit_of(i) && place_apart(&divider, plan->figure_events[i]))
      placed |= bit_of(i);
  for (size_t i = 0; i < FIGURES_MAX; i++)
    if (placed & bit_of(i))
      mark_due(ret, i, plan->figure_events[i]);
}
