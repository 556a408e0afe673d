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

enum verdict { UNASKED, INSIDE, OUTSIDE };

/* Notes on each text of the profile, so that no frame needs a hash or a string comparison. The
 * links are indexes + 1, with 0 for none. */
struct memo {
  enum verdict verdict; /* as a cgroup */
  uint32_t first_stack; /* as a process */
  uint32_t place;       /* as a function: its latest entry */
  uint32_t last_stack;  /* as a function: the last stack that counted it */
};

bool labels_match(const struct profile *profile, const struct stack_labels *labels, uint32_t event,
                  const char *task) {
  return labels->event == event &&
         (!task || strcmp(task, profile_text(profile, labels->task)) == 0);
}

struct amount ranking_whole(const struct profile *profile, const struct ranking_filter *filter,
                            struct amount held) {
  const struct profile_event *event = &profile->events[filter->event];
  return filter->cgroup || filter->task ? held : (struct amount){event->samples, event->weight};
}

static bool passes(const struct profile *profile, const struct ranking_filter *filter,
                   const struct stack_labels *labels, struct memo *memos) {
  enum verdict *verdict = &memos[labels->cgroup].verdict;
  if (*verdict == UNASKED)
    *verdict =
        !filter->cgroup || cgroup_contains(filter->cgroup, profile_text(profile, labels->cgroup))
            ? INSIDE
            : OUTSIDE;
  return *verdict == INSIDE && labels_match(profile, labels, filter->event, filter->task);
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
  struct amount amount = {stack->samples, stack->weight};
  amount_add(intern_value(&ranking->stack_keys, id), amount);
  amount_add(&ranking->whole, amount);
  return 0;
}

static int list_stacks(struct ranking *ranking, const struct profile *profile,
                       const struct ranking_filter *filter, struct memo *memos) {
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (passes(profile, filter, &stack.labels, memos) && merge_stack(ranking, profile, &stack) < 0)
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
        .amount = *(struct amount *)intern_value(&ranking->stack_keys, id),
    };
  }
  return 0;
}

/* One process's stacks come in a row, so a function's latest entry is the only one it can reuse. */
static int count_functions(struct ranking *ranking, uint32_t link, struct memo *memos) {
  const struct ranked_stack *stack = &ranking->stacks[link - 1];
  if (array_reserve(&ranking->functions, &ranking->function_capacity,
                    ranking->function_count + stack->depth, sizeof *ranking->functions) < 0)
    return -ENOMEM;
  for (size_t level = 0; level < stack->depth; level++) {
    struct memo *memo = &memos[stack->functions[level]];
    if (memo->last_stack == link)
      continue;
    memo->last_stack = link;
    if (!memo->place || ranking->functions[memo->place - 1].process != stack->process) {
      ranking->functions[ranking->function_count++] =
          (struct ranked_function){.process = stack->process, .function = stack->functions[level]};
      memo->place = (uint32_t)ranking->function_count;
    }
    struct ranked_function *function = &ranking->functions[memo->place - 1];
    amount_add(&function->total, stack->amount);
    if (level == 0)
      amount_add(&function->self, stack->amount);
  }
  return 0;
}

static int list_functions(struct ranking *ranking, struct memo *memos) {
  CLEANUP_FREE uint32_t *next = calloc(ranking->stack_count + 1, sizeof *next);
  if (!next)
    return -ENOMEM;
  for (uint32_t link = (uint32_t)ranking->stack_count; link; link--) {
    uint32_t *first = &memos[ranking->stacks[link - 1].process].first_stack;
    next[link] = *first;
    *first = link;
  }
  for (size_t i = 0; i < ranking->stack_count; i++)
    for (uint32_t *link = &memos[ranking->stacks[i].process].first_stack; *link;
         *link = next[*link])
      if (count_functions(ranking, *link, memos) < 0)
        return -ENOMEM;
  return 0;
}

int ranking_init(struct ranking *ranking, const struct profile *profile,
                 const struct ranking_filter *filter) {
  *ranking = (struct ranking){0};
  /* The profile's own cap bounds these tables: they hold no more than its stacks do. */
  intern_init(&ranking->stack_keys, sizeof(struct amount), SIZE_MAX);
  CLEANUP_FREE struct memo *memos = calloc(profile->texts.count, sizeof *memos);
  if (!memos || list_stacks(ranking, profile, filter, memos) < 0 ||
      list_functions(ranking, memos) < 0) {
    ranking_deinit(ranking);
    return -ENOMEM;
  }
  ranking->whole = ranking_whole(profile, filter, ranking->whole);
  return 0;
}

void ranking_deinit(struct ranking *ranking) {
  free(ranking->functions);
  free(ranking->stacks);
  intern_deinit(&ranking->stack_keys);
  *ranking = (struct ranking){0};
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
