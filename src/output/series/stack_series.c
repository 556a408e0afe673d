#include "output/series/stack_series.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"

#include <errno.h>
#include <math.h>

/* `samples`, `weight`, `weight_per_second` and twice `other`. */
#define UNLISTED_SERIES 5

static const char *const plugins[STACK_LIST_COUNT] = {
    [STACK_LIST_SELF] = "cpustall_function_self",
    [STACK_LIST_TOTAL] = "cpustall_function_total",
    [STACK_LIST_STACKS] = "cpustall_stack",
};

struct ranked_scope {
  const struct stack_round *round;
  struct ranking ranking;
  struct candidate *candidates; /* refilled for each list */
};

int stack_round_init(struct stack_round *round, const struct recording *recording,
                     struct name_budget *budget, size_t top) {
  *round = (struct stack_round){.budget = budget, .top = top, .seconds = NAN};
  if (recording->start_ns && recording->end_ns > recording->start_ns)
    round->seconds = (double)(recording->end_ns - recording->start_ns) / (double)NS_PER_S;
  int error = ranking_index_init(&round->index, &recording->profile);
  if (error < 0)
    ranking_index_deinit(&round->index);
  return error;
}

void stack_round_deinit(struct stack_round *round) {
  ranking_index_deinit(&round->index);
}

void stack_series_deinit(struct stack_series *series) {
  for (size_t i = 0; i < STACK_LIST_COUNT; i++)
    top_list_deinit(&series->lists[i]);
}

size_t stack_series_bytes(const struct stack_series *series) {
  size_t bytes = 0;
  for (size_t i = 0; i < STACK_LIST_COUNT; i++)
    bytes += series->lists[i].capacity * sizeof(struct top_member);
  return bytes;
}

static void name_function_at(const void *context, size_t index, char ret[SERIES_NAME_SIZE]) {
  const struct ranked_scope *scope = context;
  name_function(scope->round->index.profile, &scope->ranking.functions[index], ret);
}

static void name_stack_at(const void *context, size_t index, char ret[SERIES_NAME_SIZE]) {
  const struct ranked_scope *scope = context;
  name_stack(scope->round->index.profile, &scope->ranking.stacks[index], ret);
}

static struct candidate_set offer_functions(struct ranked_scope *scope, enum stack_list list) {
  for (size_t i = 0; i < scope->ranking.function_count; i++) {
    const struct ranked_function *function = &scope->ranking.functions[i];
    scope->candidates[i] = (struct candidate){
        .identity = ranked_function_identity(&scope->round->index, function),
        .amount = list == STACK_LIST_SELF ? function->self : function->total,
        .may_not_join = list == STACK_LIST_TOTAL && function->passes_through,
    };
  }
  return (struct candidate_set){.count = scope->ranking.function_count, .name = name_function_at};
}

static struct candidate_set offer_stacks(struct ranked_scope *scope) {
  for (size_t i = 0; i < scope->ranking.stack_count; i++) {
    const struct ranked_stack *stack = &scope->ranking.stacks[i];
    scope->candidates[i] = (struct candidate){.identity = stack->identity, .amount = stack->amount};
  }
  return (struct candidate_set){.count = scope->ranking.stack_count, .name = name_stack_at};
}

/* Returns whether the list had room to spare. */
static bool send_list(struct top_list *list, enum stack_list kind, struct ranked_scope *scope,
                      const char *plugin_instance, size_t room, struct sender *sender) {
  struct candidate_set offer =
      kind == STACK_LIST_STACKS ? offer_stacks(scope) : offer_functions(scope, kind);
  offer.candidates = scope->candidates;
  offer.context = scope;
  offer.whole_weight = scope->ranking.whole.weight;
  offer.places = scope->round->top;
  offer.room = room;
  offer.of_leaves = kind == STACK_LIST_SELF;
  struct family family = {plugins[kind], plugin_instance, "percent"};
  size_t before = sender->count;
  uint64_t listed = top_list_send(list, &offer, scope->round->budget, sender, family);
  bool spare = sender->count - before < room || room >= offer.places;
  if (kind != STACK_LIST_TOTAL && offer.whole_weight)
    send_gauge(sender, family, "other",
               100 * ((double)(offer.whole_weight - listed) / (double)offer.whole_weight));
  return spare;
}

static int ranked_scope_init(struct ranked_scope *scope, const struct ranking_filter *filter) {
  const struct ranking *ranking = &scope->ranking;
  if (ranking_init_from(&scope->ranking, &scope->round->index, filter) < 0)
    return -ENOMEM;
  scope->candidates =
      calloc(LARGER(ranking->function_count, ranking->stack_count) + 1, sizeof *scope->candidates);
  return scope->candidates ? 0 : -ENOMEM;
}

static void ranked_scope_deinit(struct ranked_scope *scope) {
  ranking_deinit(&scope->ranking);
  free(scope->candidates);
}

bool stack_series_send(struct stack_series *series, const struct stack_round *round,
                       const struct ranking_filter *filter, const char *plugin_instance,
                       size_t room, struct sender *sender) {
  __attribute__((cleanup(ranked_scope_deinit))) struct ranked_scope scope = {.round = round};
  if (room < UNLISTED_SERIES || (filter && ranked_scope_init(&scope, filter) < 0)) {
    drops_add(DROP_SERIES, UNLISTED_SERIES);
    return room >= UNLISTED_SERIES;
  }
  bool complete = true;
  for (enum stack_list kind = 0; kind < STACK_LIST_COUNT; kind++)
    if (!send_list(&series->lists[kind], kind, &scope, plugin_instance,
                   (room - UNLISTED_SERIES) / STACK_LIST_COUNT, sender))
      complete = false;
  if (!filter)
    return complete;
  struct amount whole = scope.ranking.whole;
  bool timed = round->index.profile->events[filter->event].unit == PROFILE_NANOSECONDS;
  double weight = (double)whole.weight / (timed ? (double)NS_PER_S : 1);
  struct family counts = {plugins[STACK_LIST_STACKS], plugin_instance, "count"};
  send_gauge(sender, counts, "samples", (double)whole.samples);
  send_gauge(sender, counts, "weight", weight);
  send_gauge(sender, counts, "weight_per_second", weight / round->seconds);
  return complete;
}
