#include "output/series/ranking.h"

#include "base/array.h"
#include "base/util.h"
#include "kernel/cgroups.h"
#include "output/series/hash8.h"

#include <errno.h>
#include <string.h>

struct stack_key {
  uint32_t process, cut;
  uint32_t functions[PROFILE_DEPTH_MAX];
};

/* What is remembered of a function's name, so that most frames need no hashing. */
struct function_memo {
  uint32_t process;
  uint32_t place;      /* index + 1 of this function in that process, or 0 */
  uint32_t last_stack; /* index + 1 of the last stack that counted it */
};

static void tally_add(struct tally *into, struct tally tally) {
  into->samples += tally.samples;
  into->weight += tally.weight;
}

static bool passes(const struct profile *profile, const struct ranking_filter *filter,
                   const struct stack_labels *labels) {
  return labels->event == filter->event &&
         (!filter->cgroup ||
          cgroup_contains(filter->cgroup, profile_text(profile, labels->cgroup))) &&
         (!filter->task || strcmp(filter->task, profile_text(profile, labels->task)) == 0);
}

static int merge_stack(struct ranking *ranking, const struct profile *profile,
                       const struct profile_stack *stack) {
  struct stack_key key;
  key.process = stack->labels.process;
  key.cut = stack->labels.cut;
  for (size_t i = 0; i < stack->depth; i++)
    key.functions[i] = profile_frame_at(profile, stack->frames[i]).function;
  size_t size = offsetof(struct stack_key, functions) + stack->depth * sizeof *key.functions;
  uint32_t id;
  if (intern_add(&ranking->stack_keys, &key, size, &id) < 0)
    return -ENOMEM;
  struct tally tally = {stack->samples, stack->weight};
  tally_add(intern_value(&ranking->stack_keys, id), tally);
  tally_add(&ranking->whole, tally);
  return 0;
}

static int list_stacks(struct ranking *ranking, const struct profile *profile,
                       const struct ranking_filter *filter) {
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (passes(profile, filter, &stack.labels) && merge_stack(ranking, profile, &stack) < 0)
      return -ENOMEM;
  }
  if (!ranking->stack_keys.count)
    return 0;
  ranking->stacks = calloc(ranking->stack_keys.count, sizeof *ranking->stacks);
  if (!ranking->stacks)
    return -ENOMEM;
  for (uint32_t id = 0; id < ranking->stack_keys.count; id++) {
    size_t size;
    const uint32_t *key = intern_key(&ranking->stack_keys, id, &size);
    ranking->stacks[ranking->stack_count++] = (struct ranked_stack){
        .process = key[0],
        .cut = key[1],
        .functions = key + 2,
        .depth = size / sizeof *key - 2,
        .tally = *(struct tally *)intern_value(&ranking->stack_keys, id),
    };
  }
  return 0;
}

/* Points `memo` at the entry for a function of a process, adding one if need be. */
static int place_function(struct ranking *ranking, struct intern *places, uint32_t process,
                          uint32_t function, struct function_memo *memo) {
  uint32_t key[] = {process, function}, index;
  int added = intern_add(places, key, sizeof key, &index);
  if (added < 0 || array_reserve(&ranking->functions, &ranking->function_capacity, places->count,
                                 sizeof *ranking->functions) < 0)
    return -ENOMEM;
  if (added)
    ranking->functions[ranking->function_count++] =
        (struct ranked_function){.process = process, .function = function};
  memo->process = process;
  memo->place = index + 1;
  return 0;
}

static int list_functions(struct ranking *ranking, const struct profile *profile) {
  CLEANUP_FREE struct function_memo *memos = calloc(profile->texts.count, sizeof *memos);
  if (!memos)
    return -ENOMEM;
  __attribute__((cleanup(intern_deinit))) struct intern places;
  intern_init(&places, 0, SIZE_MAX);
  for (uint32_t index = 0; index < ranking->stack_count; index++) {
    const struct ranked_stack *stack = &ranking->stacks[index];
    for (size_t level = 0; level < stack->depth; level++) {
      struct function_memo *memo = &memos[stack->functions[level]];
      if (memo->last_stack == index + 1)
        continue;
      memo->last_stack = index + 1;
      if ((!memo->place || memo->process != stack->process) &&
          place_function(ranking, &places, stack->process, stack->functions[level], memo) < 0)
        return -ENOMEM;
      struct ranked_function *function = &ranking->functions[memo->place - 1];
      tally_add(&function->total, stack->tally);
      if (level == 0)
        tally_add(&function->self, stack->tally);
    }
  }
  return 0;
}

int ranking_init(struct ranking *ranking, const struct profile *profile,
                 const struct ranking_filter *filter) {
  *ranking = (struct ranking){0};
  /* The profile's own cap bounds these tables: they hold no more than its stacks do. */
  intern_init(&ranking->stack_keys, sizeof(struct tally), SIZE_MAX);
  if (list_stacks(ranking, profile, filter) < 0 ||
      (ranking->stack_count && list_functions(ranking, profile) < 0)) {
    ranking_deinit(ranking);
    return -ENOMEM;
  }
  if (!filter->cgroup && !filter->task) {
    const struct profile_event *event = &profile->events[filter->event];
    ranking->whole = (struct tally){event->samples, event->weight};
  }
  return 0;
}

void ranking_deinit(struct ranking *ranking) {
  free(ranking->functions);
  free(ranking->stacks);
  intern_deinit(&ranking->stack_keys);
  *ranking = (struct ranking){0};
}

static int larger_first(uint64_t a, uint64_t b) {
  return (a < b) - (a > b);
}

static int compare_functions(const struct ranked_function *a, const struct ranked_function *b,
                             bool by_self) {
  int self = larger_first(a->self.weight, b->self.weight);
  int total = larger_first(a->total.weight, b->total.weight);
  if (self && (by_self || !total))
    return self;
  if (total)
    return total;
  return a->process != b->process ? larger_first(b->process, a->process)
                                  : larger_first(b->function, a->function);
}

static int compare_self(const void *a, const void *b) {
  return compare_functions(a, b, true);
}

static int compare_total(const void *a, const void *b) {
  return compare_functions(a, b, false);
}

static int compare_stacks(const void *left, const void *right) {
  const struct ranked_stack *a = left, *b = right;
  int order = larger_first(a->tally.weight, b->tally.weight);
  return order ? order : (a->functions > b->functions) - (a->functions < b->functions);
}

void ranking_sort_by_self(struct ranking *ranking) {
  if (ranking->function_count)
    qsort(ranking->functions, ranking->function_count, sizeof *ranking->functions, compare_self);
}

void ranking_sort_by_total(struct ranking *ranking) {
  if (ranking->function_count)
    qsort(ranking->functions, ranking->function_count, sizeof *ranking->functions, compare_total);
}

void ranking_sort_stacks(struct ranking *ranking) {
  if (ranking->stack_count)
    qsort(ranking->stacks, ranking->stack_count, sizeof *ranking->stacks, compare_stacks);
}

uint32_t ranked_function_hash8(const struct profile *profile,
                               const struct ranked_function *function) {
  return hash8_join(hash8_of(profile_text(profile, function->process)),
                    profile_text(profile, function->function));
}

uint32_t ranked_stack_hash8(const struct profile *profile, const struct ranked_stack *stack) {
  uint32_t hash = hash8_of(profile_text(profile, stack->process));
  if (stack->cut)
    hash = hash8_join(hash, RANKING_CUT_FRAME);
  for (size_t level = stack->depth; level-- > 0;)
    hash = hash8_join(hash, profile_text(profile, stack->functions[level]));
  return hash;
}
