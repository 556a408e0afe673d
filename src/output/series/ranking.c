#include "output/series/ranking.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/util.h"
#include "kernel/cgroups.h"
#include "output/series/hash8.h"
#include "profile/self_time.h"

#include <errno.h>
#include <string.h>

enum membership { UNKNOWN, INSIDE, OUTSIDE };

/* Notes on each text of the profile, so that no frame needs a hash or a string comparison. Links
 * to stacks are ids + 1, with 0 for none. */
struct memo {
  enum membership membership; /* as a cgroup */
  uint32_t first_stack;       /* as a process */
};

/* A function in the process whose stacks are being added. */
struct function_sums {
  struct amount self, total;
  struct callee_vote callees;
  uint32_t last_stack; /* the link to the last one that counted it */
};

struct builder {
  struct ranking *ranking;
  const struct ranking_index *index;
  struct memo *memos;
  struct function_sums *sums; /* by text */
  uint32_t *seen;             /* the functions that have sums */
  size_t seen_count;
  uint32_t *next_stack; /* by link: the next one of the same process that passes the filter */
  uint32_t *slots;      /* a hash table of links to the ranked stacks, by their identity */
  size_t slot_mask;
};

bool labels_match(const struct profile *profile, const struct stack_labels *labels,
                  const struct ranking_filter *filter) {
  if (labels->event != filter->event)
    return false;
  for (enum label_kind kind = 0; filter->matches && kind < LABEL_KINDS; kind++)
    if (!filter->matches[label_of(labels, kind)].as[kind])
      return false;
  return !filter->task || strcmp(filter->task, profile_text(profile, labels->task)) == 0;
}

struct amount ranking_whole(const struct profile *profile, const struct ranking_filter *filter,
                            struct amount held) {
  const struct profile_event *event = &profile->events[filter->event];
  if (filter->cgroup || filter->task || filter->matches)
    return held;
  return (struct amount){event->samples, event->weight};
}

int ranking_index_init(struct ranking_index *index, const struct profile *profile) {
  *index = (struct ranking_index){
      .profile = profile,
      .text_hashes = calloc(profile->texts.count, sizeof *index->text_hashes),
      .functions = calloc(profile->frames.count + 1, sizeof *index->functions),
  };
  if (!index->text_hashes || !index->functions)
    return -ENOMEM;
  for (uint32_t id = 0; id < profile->texts.count; id++) {
    size_t size;
    const void *text = intern_key(&profile->texts, id, &size);
    index->text_hashes[id] = hash_bytes(text, size);
  }
  for (uint32_t id = 0; id < profile->frames.count; id++)
    index->functions[id] = profile_frame_at(profile, id).function;
  return 0;
}

void ranking_index_deinit(struct ranking_index *index) {
  free(index->text_hashes);
  free(index->functions);
  *index = (struct ranking_index){0};
}

/* The hashes are seeded already, so this only has to make their order matter. */
static uint64_t chain(uint64_t identity, uint64_t hash) {
  return (identity ^ identity >> 32) * UINT64_C(0x9e3779b97f4a7c15) + hash;
}

static bool passes(const struct profile *profile, const struct ranking_filter *filter,
                   const struct stack_labels *labels, struct memo *memos) {
  if (!labels_match(profile, labels, filter))
    return false;
  if (!filter->cgroup)
    return true;
  struct memo *memo = &memos[labels->cgroup];
  if (memo->membership == UNKNOWN) {
    bool inside = cgroup_contains(filter->cgroup, profile_text(profile, labels->cgroup));
    memo->membership = inside ? INSIDE : OUTSIDE;
  }
  return memo->membership == INSIDE;
}

/* Links the stacks that pass by process, and returns how many they are. */
static size_t select_stacks(struct builder *builder, const struct ranking_filter *filter) {
  const struct profile *profile = builder->index->profile;
  size_t count = 0;
  for (uint32_t link = (uint32_t)profile->stacks.count; link; link--) {
    struct stack_labels labels = profile_stack_at(profile, link - 1).labels;
    if (!passes(profile, filter, &labels, builder->memos))
      continue;
    builder->next_stack[link] = builder->memos[labels.process].first_stack;
    builder->memos[labels.process].first_stack = link;
    count++;
  }
  return count;
}

static void count_stack(struct builder *builder, const struct profile_stack *stack,
                        uint64_t identity) {
  struct ranking *ranking = builder->ranking;
  size_t at = identity & builder->slot_mask;
  while (builder->slots[at] && ranking->stacks[builder->slots[at] - 1].identity != identity)
    at = (at + 1) & builder->slot_mask;
  if (!builder->slots[at]) {
    ranking->stacks[ranking->stack_count++] = (struct ranked_stack){
        .process = stack->labels.process,
        .cut = stack->labels.cut,
        .frames = stack->frames,
        .depth = stack->depth,
        .identity = identity,
    };
    builder->slots[at] = (uint32_t)ranking->stack_count;
  }
  amount_add(&ranking->stacks[builder->slots[at] - 1].amount,
             (struct amount){stack->samples, stack->weight});
}

static void add_stack(struct builder *builder, uint32_t link) {
  const struct ranking_index *index = builder->index;
  struct profile_stack stack = profile_stack_at(index->profile, link - 1);
  struct amount amount = {stack.samples, stack.weight};
  uint64_t identity = index->text_hashes[stack.labels.process] + stack.labels.cut;
  size_t seen_count = builder->seen_count;
  uint32_t own = index->functions[stack.frames[profile_self_level(index->profile, &stack)]];
  for (size_t level = 0; level < stack.depth; level++) {
    uint32_t function = index->functions[stack.frames[level]];
    struct function_sums *sums = &builder->sums[function];
    identity = chain(identity, index->text_hashes[function]);
    /* Written before it is known to be new, since that branch cannot be predicted. */
    builder->seen[seen_count] = function;
    seen_count += sums->last_stack ? 0 : 1;
    if (sums->last_stack != link)
      amount_add(&sums->total, amount);
    if (sums->last_stack != link && level && function != own)
      callee_vote_cast(&sums->callees, index->functions[stack.frames[level - 1]], amount.weight);
    else
      callee_vote_against(&sums->callees, amount.weight);
    sums->last_stack = link;
  }
  builder->seen_count = seen_count;
  amount_add(&builder->sums[own].self, amount);
  amount_add(&builder->ranking->whole, amount);
  count_stack(builder, &stack, identity);
}

static int add_process(struct builder *builder, uint32_t process) {
  struct ranking *ranking = builder->ranking;
  builder->seen_count = 0;
  for (uint32_t link = builder->memos[process].first_stack; link; link = builder->next_stack[link])
    add_stack(builder, link);
  if (array_reserve(&ranking->functions, &ranking->function_capacity,
                    ranking->function_count + builder->seen_count, sizeof *ranking->functions) < 0)
    return -ENOMEM;
  for (size_t i = 0; i < builder->seen_count; i++) {
    const struct function_sums *sums = &builder->sums[builder->seen[i]];
    uint64_t callee_total = builder->sums[sums->callees.callee].total.weight;
    ranking->functions[ranking->function_count++] = (struct ranked_function){
        .process = process,
        .function = builder->seen[i],
        .self = sums->self,
        .total = sums->total,
        .callees = sums->callees,
        .passes_through =
            callee_vote_passes_through(sums->callees, sums->total.weight, callee_total),
    };
  }
  for (size_t i = 0; i < builder->seen_count; i++)
    builder->sums[builder->seen[i]] = (struct function_sums){0};
  return 0;
}

/* The profile's own cap bounds these tables: they hold no more than its stacks do. */
static int build(struct ranking *ranking, const struct ranking_index *index,
                 const struct ranking_filter *filter) {
  const struct profile *profile = index->profile;
  CLEANUP_FREE struct memo *memos = calloc(profile->texts.count, sizeof *memos);
  CLEANUP_FREE uint32_t *next_stack = calloc(profile->stacks.count + 1, sizeof *next_stack);
  if (!memos || !next_stack)
    return -ENOMEM;
  struct builder builder = {
      .ranking = ranking, .index = index, .memos = memos, .next_stack = next_stack};
  size_t count = select_stacks(&builder, filter), slot_count = 2;
  if (!count)
    return 0;
  while (slot_count < 2 * count)
    slot_count *= 2;
  CLEANUP_FREE uint32_t *slots = calloc(slot_count, sizeof *slots);
  ranking->stacks = reallocarray(NULL, count, sizeof *ranking->stacks);
  CLEANUP_FREE struct function_sums *sums = calloc(profile->texts.count, sizeof *sums);
  CLEANUP_FREE uint32_t *seen = calloc(profile->texts.count + 1, sizeof *seen);
  if (!slots || !ranking->stacks || !sums || !seen)
    return -ENOMEM;
  builder.sums = sums;
  builder.seen = seen;
  builder.slots = slots;
  builder.slot_mask = slot_count - 1;
  for (uint32_t text = 0; text < profile->texts.count; text++)
    if (memos[text].first_stack && add_process(&builder, text) < 0)
      return -ENOMEM;
  return 0;
}

int ranking_init_from(struct ranking *ranking, const struct ranking_index *index,
                      const struct ranking_filter *filter) {
  *ranking = (struct ranking){0};
  int error = build(ranking, index, filter);
  if (error < 0)
    ranking_deinit(ranking);
  else
    ranking->whole = ranking_whole(index->profile, filter, ranking->whole);
  return error;
}

int ranking_init(struct ranking *ranking, const struct profile *profile,
                 const struct ranking_filter *filter) {
  *ranking = (struct ranking){0};
  __attribute__((cleanup(ranking_index_deinit))) struct ranking_index index;
  int error = ranking_index_init(&index, profile);
  return error < 0 ? error : ranking_init_from(ranking, &index, filter);
}

void ranking_deinit(struct ranking *ranking) {
  free(ranking->functions);
  free(ranking->stacks);
  *ranking = (struct ranking){0};
}

uint64_t ranked_function_identity(const struct ranking_index *index,
                                  const struct ranked_function *function) {
  return chain(index->text_hashes[function->process], index->text_hashes[function->function]);
}

const char *ranked_stack_function(const struct profile *profile, const struct ranked_stack *stack,
                                  size_t level) {
  return profile_text(profile, profile_frame_at(profile, stack->frames[level]).function);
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
    hash = hash8_join(hash, ranked_stack_function(profile, stack, level));
  return hash;
}
