#include "output/series/stack_series.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/hash.h"
#include "base/util.h"

#include <errno.h>

/* `samples`, `weight` and twice `other`. */
#define UNLISTED_SERIES 4

static const char *const plugins[STACK_LIST_COUNT] = {
    [STACK_LIST_SELF] = "cpustall_function_self",
    [STACK_LIST_TOTAL] = "cpustall_function_total",
    [STACK_LIST_STACKS] = "cpustall_stack",
};

struct entrants {
  const struct stack_round *round;
  struct ranking ranking;
  struct candidate *candidates; /* refilled for each list */
};

int stack_round_init(struct stack_round *round, const struct profile *profile,
                     struct name_budget *budget, size_t top) {
  *round = (struct stack_round){.profile = profile, .budget = budget, .top = top};
  round->text_hashes = calloc(profile->texts.count, sizeof *round->text_hashes);
  if (!round->text_hashes)
    return -ENOMEM;
  for (uint32_t id = 0; id < profile->texts.count; id++) {
    size_t size;
    const void *text = intern_key(&profile->texts, id, &size);
    round->text_hashes[id] = hash_bytes(text, size);
  }
  return 0;
}

void stack_round_deinit(struct stack_round *round) {
  free(round->text_hashes);
  round->text_hashes = NULL;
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

/* The hashes are seeded already, so this only has to make their order matter. */
static uint64_t chain(uint64_t identity, uint64_t hash) {
  return (identity ^ identity >> 32) * UINT64_C(0x9e3779b97f4a7c15) + hash;
}

static void name_function_at(const void *context, size_t index, char ret[SERIES_NAME_SIZE]) {
  const struct entrants *entrants = context;
  name_function(entrants->round->profile, &entrants->ranking.functions[index], ret);
}

static void name_stack_at(const void *context, size_t index, char ret[SERIES_NAME_SIZE]) {
  const struct entrants *entrants = context;
  name_stack(entrants->round->profile, &entrants->ranking.stacks[index], ret);
}

static struct contest enter_functions(struct entrants *entrants, enum stack_list list) {
  const uint64_t *hashes = entrants->round->text_hashes;
  for (size_t i = 0; i < entrants->ranking.function_count; i++) {
    const struct ranked_function *function = &entrants->ranking.functions[i];
    entrants->candidates[i] =
        (struct candidate){chain(hashes[function->process], hashes[function->function]),
                           list == STACK_LIST_SELF ? function->self : function->total};
  }
  return (struct contest){.count = entrants->ranking.function_count, .name = name_function_at};
}

static struct contest enter_stacks(struct entrants *entrants) {
  const uint64_t *hashes = entrants->round->text_hashes;
  for (size_t i = 0; i < entrants->ranking.stack_count; i++) {
    const struct ranked_stack *stack = &entrants->ranking.stacks[i];
    uint64_t identity = hashes[stack->process] + stack->cut;
    for (size_t level = 0; level < stack->depth; level++)
      identity = chain(identity, hashes[stack->functions[level]]);
    entrants->candidates[i] = (struct candidate){identity, stack->amount};
  }
  return (struct contest){.count = entrants->ranking.stack_count, .name = name_stack_at};
}

/* Returns whether the list had room to spare. */
static bool send_list(struct top_list *list, enum stack_list kind, struct entrants *entrants,
                      const char *plugin_instance, size_t room, struct sender *sender) {
  struct contest contest =
      kind == STACK_LIST_STACKS ? enter_stacks(entrants) : enter_functions(entrants, kind);
  contest.candidates = entrants->candidates;
  contest.context = entrants;
  contest.whole_weight = entrants->ranking.whole.weight;
  contest.places = entrants->round->top;
  contest.room = room;
  contest.of_leaves = kind == STACK_LIST_SELF;
  struct family family = {plugins[kind], plugin_instance, "percent"};
  size_t before = sender->count;
  uint64_t listed = top_list_send(list, &contest, entrants->round->budget, sender, family);
  bool spare = sender->count - before < room || room >= contest.places;
  if (kind != STACK_LIST_TOTAL && contest.whole_weight)
    send_gauge(sender, family, "other",
               100 * ((double)(contest.whole_weight - listed) / (double)contest.whole_weight));
  return spare;
}

static int entrants_rank(struct entrants *entrants, const struct ranking_filter *filter) {
  const struct ranking *ranking = &entrants->ranking;
  if (ranking_init(&entrants->ranking, entrants->round->profile, filter) < 0)
    return -ENOMEM;
  entrants->candidates = calloc(LARGER(ranking->function_count, ranking->stack_count) + 1,
                                sizeof *entrants->candidates);
  return entrants->candidates ? 0 : -ENOMEM;
}

static void entrants_deinit(struct entrants *entrants) {
  ranking_deinit(&entrants->ranking);
  free(entrants->candidates);
}

bool stack_series_send(struct stack_series *series, const struct stack_round *round,
                       const struct ranking_filter *filter, const char *plugin_instance,
                       size_t room, struct sender *sender) {
  __attribute__((cleanup(entrants_deinit))) struct entrants entrants = {.round = round};
  if (room < UNLISTED_SERIES || (filter && entrants_rank(&entrants, filter) < 0)) {
    drops_add(DROP_SERIES, UNLISTED_SERIES);
    return room >= UNLISTED_SERIES;
  }
  bool complete = true;
  for (enum stack_list kind = 0; kind < STACK_LIST_COUNT; kind++)
    complete &= send_list(&series->lists[kind], kind, &entrants, plugin_instance,
                          (room - UNLISTED_SERIES) / STACK_LIST_COUNT, sender);
  if (!filter)
    return complete;
  struct amount whole = entrants.ranking.whole;
  bool timed = round->profile->events[filter->event].unit == PROFILE_NANOSECONDS;
  struct family counts = {plugins[STACK_LIST_STACKS], plugin_instance, "count"};
  send_gauge(sender, counts, "samples", (double)whole.samples);
  send_gauge(sender, counts, "weight", (double)whole.weight / (timed ? (double)NS_PER_S : 1));
  return complete;
}
