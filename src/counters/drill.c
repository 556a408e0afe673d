#include "counters/drill.h"

#include "base/clock.h"
#include "base/log.h"
#include "counters/drill_rotation.h"
#include "counters/drill_values.h"
#include "counters/values.h"

#include <math.h>
#include <stdio.h>

/* A shorter interval says too little to end a turn or to move the path. */
#define TURN_NS_MIN (10.0 * NS_PER_MS)
#define FULL_COVERAGE 0.99
/* A child's value stands for this many rounds that bring no new one. */
#define ROUNDS_KEPT 3
/* While the locating event keeps a child from being measured, it steps aside this often. */
#define SURVEY_INTERVALS 60
#define COMMAND_SURVEY_INTERVALS 20
#define REPEATS_MAX 3
#define SOCKETS_MAX 64
#define LOG_SPACING_NS (3600 * NS_PER_S)

/* A node that is measured in turns, in percent. */
struct child {
  double in_this_round, settled;
  unsigned age; /* of `settled`, in intervals */
};

struct drill {
  struct catalog *catalog;
  const struct tree *tree;
  const struct counter_set *base;
  const struct sampler_demand *samplers;
  struct drill_plan plan; /* empty unless Level is "auto" */
  double *scratch;
  struct drill_rates *rates[1 + SOCKETS_MAX]; /* of the whole target, then by socket */

  struct {
    bool has_topdown, is_significant, is_multiplexed, has_turn;
    double percents[TREE_NODES_MAX];
  } interval;

  struct bottleneck bottleneck;
  struct child children[TREE_NODES_MAX];
  uint64_t wanted; /* figures */
  struct drill_rotation rotation;
  uint64_t step;
  unsigned repeats;    /* of the running turn */
  size_t round_length; /* of the last whole round */

  const struct tree_node *located;
  struct event_code locator;
  bool is_surveying;
  uint64_t surveyed;          /* the figures that got turns without a locating event */
  unsigned crowded_intervals; /* since that event has kept some from theirs */

  const char *logged_obstacle;
  uint64_t logged_at_ns;
};

static void forget_child(struct child *child) {
  *child = (struct child){.in_this_round = NAN, .settled = NAN};
}

/* A mistake in a formula that only drilling down uses is no fault of the counters. */
static int plan_figures(struct drill *drill, struct plan_request request) {
  struct ignored_settings ignored = {0};
  request.ignored = request.ignored ? &ignored : NULL;
  if (drill_plan_init(&drill->plan, request, drill->base->plan) < 0)
    return -ENOMEM;
  if (ignored.any)
    diagnosis_warn(&ignored.first);
  drill->scratch = calloc(drill->plan.formulas.node_count + 1, sizeof *drill->scratch);
  return drill->scratch ? 0 : -ENOMEM;
}

int drill_create(const struct plan_request *request, const struct counter_set *base,
                 const struct sampler_demand *samplers, struct drill **ret) {
  struct drill *drill = calloc(1, sizeof *drill);
  if (!drill)
    return -ENOMEM;
  drill->catalog = request->catalog;
  drill->tree = base->plan->tree;
  drill->base = base;
  drill->samplers = samplers;
  drill->step = 1;
  for (size_t i = 0; i < TREE_NODES_MAX; i++)
    forget_child(&drill->children[i]);
  drill_rotation_init(&drill->rotation, &drill->plan, request->catalog);
  if (request->options->level == LEVEL_AUTO && plan_figures(drill, *request) < 0) {
    drill_destroy(drill);
    return -ENOMEM;
  }
  *ret = drill;
  return 0;
}

void drill_destroy(struct drill *drill) {
  if (!drill)
    return;
  drill_rotation_stop(&drill->rotation);
  drill_plan_deinit(&drill->plan);
  for (size_t i = 0; i < ARRAY_LENGTH(drill->rates); i++)
    free(drill->rates[i]);
  free(drill->scratch);
  free(drill);
}

/* Values. */

void drill_read(struct drill *drill) {
  drill->interval.has_topdown = false;
  drill->interval.is_significant = false;
  drill->interval.is_multiplexed = false;
  drill->interval.has_turn = false;
  drill_set_read(&drill->rotation.set);
}

/* The values of the scope are the last in the buffer. */
static double percent_in(const struct value_buffer *buffer, const struct scope *scope,
                         const struct tree_node *node) {
  for (size_t i = buffer->count; i-- > 0;) {
    const struct counter_value *value = &buffer->values[i];
    if (value->scope.kind != scope->kind || value->scope.number != scope->number)
      break;
    if (value->family == node->family && strcmp(value->name, node->name) == 0)
      return value->value;
  }
  return NAN;
}

static bool is_multiplexed(const struct counter_set *base, const struct scope_counts *counts) {
  if (base->turns.count > 0)
    return base->turns.count > 1;
  for (size_t i = 0; i < base->plan->group_count; i++) {
    const struct group_sum *sum = &counts->groups[i];
    if (base->plan->groups[i].pmu == 0 && !sum->incomplete &&
        sum->seen_ns < FULL_COVERAGE * sum->wanted_ns)
      return true;
  }
  return false;
}

static void note_interval(struct drill *drill, const struct value_buffer *buffer,
                          const struct scope *scope, const struct scope_counts *counts) {
  tree_for_each (node, drill->tree)
    drill->interval.percents[node->index] = percent_in(buffer, scope, node);
  drill->interval.has_topdown = !isnan(drill->interval.percents[drill->tree->retiring->index]);
  drill->interval.is_significant =
      drill->interval.has_topdown && drill->base->elapsed_ns >= TURN_NS_MIN &&
      scope_counts_value(counts, 0, QUANTITY_CYCLES) > SIGNIFICANT_COUNT;
  drill->interval.is_multiplexed = is_multiplexed(drill->base, counts);
}

/* NULL for a scope without level 3, and for want of memory. */
static struct drill_rates *rates_of(struct drill *drill, const struct scope *scope) {
  bool is_socket = scope->kind == SCOPE_SOCKET && scope->number < SOCKETS_MAX;
  if (scope->kind != SCOPE_ALL && !is_socket)
    return NULL;
  struct drill_rates **rates = &drill->rates[is_socket ? 1 + scope->number : 0];
  if (!*rates)
    *rates = calloc(1, sizeof **rates);
  return *rates;
}

/* A remainder has no figure of its own, and is known when its sibling's is. */
static size_t figure_of(const struct tree_node *node) {
  return node->remainder_of ? node->remainder_of->index : node->index;
}

/* A part of level 2 stays within its parent, and its sibling is the rest. */
static double percent_of_figure(const struct value_buffer *buffer, const struct scope *scope,
                                const struct tree_node *node, const double *figures) {
  double share = figures[figure_of(node)];
  if (isnan(share))
    return NAN;
  double highest = node->level == 2 ? percent_in(buffer, scope, node->parent) : 100;
  double percent = fmax(0, fmin(100 * share, highest));
  return node->remainder_of ? highest - percent : percent;
}

void drill_add_values(struct drill *drill, struct value_buffer *buffer, const struct scope *scope,
                      const struct scope_counts *counts) {
  if (scope->kind == SCOPE_ALL)
    note_interval(drill, buffer, scope, counts);
  if (!drill_set_is_open(&drill->rotation.set) || !drill->interval.is_significant ||
      drill->interval.is_multiplexed)
    return;
  struct drill_rates *rates = rates_of(drill, scope);
  if (!rates || isnan(percent_in(buffer, scope, drill->tree->retiring)))
    return;
  double figures[FIGURES_MAX];
  bool was_timed = drill_values_compute(rates, &drill->rotation.set, scope, counts, drill->step,
                                        drill->scratch, figures);
  if (scope->kind == SCOPE_ALL)
    drill->interval.has_turn = was_timed;
  tree_for_each (node, drill->tree) {
    double percent = percent_of_figure(buffer, scope, node, figures);
    value_buffer_add(buffer, scope, node->family, node->name, percent);
    if (scope->kind == SCOPE_ALL && !isnan(percent))
      drill->children[node->index].in_this_round = percent;
  }
  values_add_l3_miss_latency(buffer, scope, counts, catalog_cpu(drill->catalog)->tsc_hz,
                             figures[FIGURE_L3_MISS_CYCLES]);
}

/* The path. */

static bool is_among(uint64_t figures, const struct tree_node *node) {
  return figures & bit_of(figure_of(node));
}

static bool is_crowded(const struct drill *drill) {
  uint64_t measured = drill->rotation.turns.figures;
  return drill->located && (drill->wanted & drill->surveyed & ~measured);
}

static void end_round(struct drill *drill) {
  for (struct child *child = drill->children; child < drill->children + TREE_NODES_MAX; child++)
    if (!isnan(child->in_this_round))
      *child = (struct child){.in_this_round = NAN, .settled = child->in_this_round};
  drill->round_length = drill->rotation.turns.count;
  drill->is_surveying = false;
}

/* One that came to nothing is repeated, or the round would be judged without its children. */
static void end_turn(struct drill *drill) {
  bool is_open = drill_set_is_open(&drill->rotation.set);
  if (is_open && !drill->interval.has_turn && drill->repeats++ < REPEATS_MAX)
    return;
  drill->repeats = 0;
  drill->step++;
  if (!is_open)
    return;
  drill_set_rotate(&drill->rotation.set);
  if (drill->rotation.set.turn == 0)
    end_round(drill);
}

/* One that the locating event keeps from its turn stands until the next survey. */
static void age_children(struct drill *drill) {
  size_t round_length = LARGER(drill->round_length, drill->rotation.turns.count);
  tree_for_each (node, drill->tree) {
    struct child *child = &drill->children[node->index];
    if (is_crowded(drill) && !is_among(drill->rotation.turns.figures, node))
      continue;
    if (++child->age > ROUNDS_KEPT * (round_length + 1))
      child->settled = NAN;
  }
}

static void follow_path(struct drill *drill) {
  double *percents = drill->interval.percents;
  size_t spacing[TREE_NODES_MAX] = {0};
  tree_for_each (node, drill->tree) {
    bool takes_turns = is_among(drill->plan.figures, node);
    if (takes_turns)
      percents[node->index] = drill->children[node->index].settled;
    spacing[node->index] = takes_turns ? LARGER(drill->round_length, 1) : 1;
  }
  bottleneck_update(&drill->bottleneck, drill->tree, percents, spacing);
}

static uint64_t find_wanted(const struct drill *drill) {
  uint64_t figures = 0;
  tree_for_each (node, drill->tree)
    if (bottleneck_includes(&drill->bottleneck, node->parent))
      figures |= bit_of(node->index);
  if (bottleneck_includes(&drill->bottleneck, drill->tree->memory_bound))
    figures |= bit_of(FIGURE_L3_MISS_CYCLES);
  return figures & drill->plan.figures;
}

static void move_to_new_children(struct drill *drill) {
  uint64_t wanted = find_wanted(drill);
  if (wanted == drill->wanted)
    return;
  drill_rotation_stop(&drill->rotation);
  drill->wanted = wanted;
  drill->surveyed = wanted;
  drill->is_surveying = wanted != 0;
  drill->crowded_intervals = 0;
  tree_for_each (node, drill->tree)
    if (!is_among(wanted, node))
      forget_child(&drill->children[node->index]);
}

/* The node to take stacks on. */

static void survey_if_due(struct drill *drill) {
  unsigned spacing = drill->base->target.own ? COMMAND_SURVEY_INTERVALS : SURVEY_INTERVALS;
  if (!is_crowded(drill) || ++drill->crowded_intervals < spacing)
    return;
  drill->crowded_intervals = 0;
  drill->is_surveying = true;
}

/* Returns whether it is another one. A node without an event of its own gets its parent's. */
static bool choose_located(struct drill *drill) {
  if (!drill->samplers->locates || (drill->bottleneck.doubts > 0 && !drill->is_surveying))
    return false;
  const struct tree_node *node = drill->is_surveying ? NULL : bottleneck_node(&drill->bottleneck);
  while (node && !catalog_find_locator(drill->catalog, node, &drill->locator))
    node = node->parent;
  bool moved = node != drill->located;
  drill->located = node;
  return moved;
}

/* The spare counters. */

static void log_obstacle(struct drill *drill) {
  const char *obstacle = drill->rotation.obstacle;
  uint64_t now_ns = clock_monotonic_ns();
  /* Surveys still measure what only the locating event is in the way of. */
  bool is_ours = drill->rotation.is_waiting && is_crowded(drill);
  if (!obstacle || is_ours || obstacle == drill->logged_obstacle ||
      (drill->logged_obstacle && now_ns - drill->logged_at_ns < LOG_SPACING_NS))
    return;
  drill->logged_obstacle = obstacle;
  drill->logged_at_ns = now_ns;
  const struct tree_node *const *path = drill->bottleneck.path;
  log_message(LOG_LEVEL_NOTICE,
              "cannot drill down below %s: %s. Level 3 in <Counters> measures every node by "
              "multiplexing, and Level 2 does not try",
              (path[1] ? path[1] : path[0])->name, obstacle);
}

static void keep_turns_going(struct drill *drill, const struct cpu_list *cpus, bool has_cgroups) {
  struct drill_neighbours neighbours = {
      .base = drill->base,
      .cpus = cpus,
      .samplers = drill->samplers,
      .locator = drill->located ? &drill->locator : NULL,
      .has_cgroups = has_cgroups,
      .is_multiplexed = drill->interval.is_multiplexed,
  };
  drill_rotation_follow(&drill->rotation, drill->wanted, &neighbours);
  log_obstacle(drill);
  if (!drill->is_surveying)
    return;
  drill->surveyed = drill->rotation.turns.figures;
  drill->is_surveying = drill_set_is_open(&drill->rotation.set);
}

void drill_advance(struct drill *drill, const struct cpu_list *cpus, bool has_cgroups) {
  if (drill->interval.is_significant) {
    end_turn(drill);
    age_children(drill);
    follow_path(drill);
    move_to_new_children(drill);
    survey_if_due(drill);
  }
  /* The turns rest for an interval while the sampler changes its event. */
  if (choose_located(drill) || counter_set_size(drill->base) == 0)
    drill_rotation_stop(&drill->rotation);
  else if (drill->wanted &&
           (drill->interval.is_significant || drill_set_is_open(&drill->rotation.set)))
    keep_turns_going(drill, cpus, has_cgroups);
}

struct drill_status drill_status(const struct drill *drill) {
  return (struct drill_status){
      .has_topdown = drill->interval.has_topdown,
      .bottleneck = drill->bottleneck,
      .located = drill->located,
      .wants_counters = drill->wanted != 0,
      .spare_counters = drill->rotation.spare,
  };
}

/* Where the target's own groups take turns, a short interval would leave some without one. */
bool drill_needs_short_reads(const struct drill *drill) {
  return drill->base->turns.count == 1 && (drill->plan.figures || drill->samplers->locates);
}

void drill_describe(const struct drill *drill, bool has_cgroups, struct diagnosis *topdown) {
  if (!drill->plan.figures || topdown->state != FEATURE_WORKING)
    return;
  struct drill_neighbours neighbours = {
      .base = drill->base, .samplers = drill->samplers, .has_cgroups = has_cgroups};
  size_t spare = drill_rotation_count_spare(&neighbours);
  if (drill->samplers->locates && spare > 0)
    spare--;
  char *end = topdown->reason + strlen(topdown->reason);
  size_t room = sizeof topdown->reason - strlen(topdown->reason);
  if (spare == 0)
    snprintf(end, room, "; no counter is spare to drill down");
  else
    snprintf(end, room, "; drills down on %zu spare counter%s", spare, spare == 1 ? "" : "s");
}
