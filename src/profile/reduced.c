#include "profile/reduced.h"

#include "base/array.h"
#include "base/util.h"
#include "profile/self_time.h"

#define QUEUED_LEAVES_MAX 64

struct caller_key {
  uint32_t labels; /* id + 1 */
  uint32_t function;
};

struct caller {
  uint64_t last_stack; /* so that recursion counts once */
  struct stack_counts counts;
  struct callee_vote callees; /* by the ids of their keys */
};

/* What was last worked out about a frame. Each is an id + 1, or 0. */
struct frame_memo {
  union {
    uint32_t without_address; /* PROFILE_FUNCTIONS */
    uint32_t caller;          /* PROFILE_TOTALS */
  };
  uint32_t labels; /* of that caller */
  uint32_t leaf, leaf_labels;
};

struct queued_leaf {
  uint32_t id;
  struct stack_counts counts;
};

struct reduction {
  struct profile_reducer reducer;
  struct frame_memo *memos; /* by frame */
  size_t memo_count, memo_capacity;
  struct intern labels, caller_keys;
  uint32_t last_labels;   /* the id that was last found */
  struct caller *callers; /* by the id of their key; apart from it, so that counting is compact */
  size_t caller_capacity;
  uint64_t stack_count;
  /* Counting a leaf takes two cache misses, which overlap when many are counted together. */
  struct queued_leaf queued_leaves[QUEUED_LEAVES_MAX];
  size_t queued_count;
};

static struct reduction *reduction_of(const struct profile *profile) {
  return (struct reduction *)profile->reducer;
}

static bool make_memos(struct reduction *reduction, size_t frame_count) {
  if (frame_count == reduction->memo_count)
    return true;
  if (array_reserve(&reduction->memos, &reduction->memo_capacity, frame_count,
                    sizeof *reduction->memos) < 0)
    return false;
  memset(reduction->memos + reduction->memo_count, 0,
         (frame_count - reduction->memo_count) * sizeof *reduction->memos);
  reduction->memo_count = frame_count;
  return true;
}

static struct profile_stack leaf_of(const struct profile *profile, struct profile_stack stack) {
  stack.frames += profile_self_level(profile, &stack);
  stack.depth = 1;
  return stack;
}

/* Returns an id + 1, or 0 when there is no room. */
static uint32_t find_labels(struct reduction *reduction, const struct stack_labels *labels) {
  uint32_t id = reduction->last_labels;
  if (id < reduction->labels.count &&
      memcmp(intern_key(&reduction->labels, id, NULL), labels, sizeof *labels) == 0)
    return id + 1;
  if (intern_add(&reduction->labels, labels, sizeof *labels, &id) < 0)
    return 0;
  reduction->last_labels = id;
  return id + 1;
}

static void count_queued_leaves(struct profile *profile) {
  struct reduction *reduction = reduction_of(profile);
  struct intern *leaves = &profile->stacks;
  for (size_t i = 0; i < reduction->queued_count; i++)
    __builtin_prefetch(intern_value(leaves, reduction->queued_leaves[i].id));
  for (size_t i = 0; i < reduction->queued_count; i++)
    stack_table_count(leaves, reduction->queued_leaves[i].id, reduction->queued_leaves[i].counts);
  reduction->queued_count = 0;
}

static bool count_leaf(struct profile *profile, const struct profile_stack *leaf) {
  struct reduction *reduction = reduction_of(profile);
  struct frame_memo *memo = &reduction->memos[leaf->frames[0]];
  uint32_t labels = find_labels(reduction, &leaf->labels), id;
  if (!labels)
    return false;
  if (memo->leaf_labels != labels) {
    if (!stack_table_find(&profile->stacks, leaf, &id))
      return false;
    memo->leaf = id + 1;
    memo->leaf_labels = labels;
  }
  reduction->queued_leaves[reduction->queued_count++] =
      (struct queued_leaf){memo->leaf - 1, {leaf->samples, leaf->weight}};
  if (!profile->batch || reduction->queued_count == QUEUED_LEAVES_MAX)
    count_queued_leaves(profile);
  return true;
}

/* Where there is no room, the answer is the frame itself. */
static uint32_t without_address(struct profile *profile, uint32_t id) {
  struct frame_memo *memo = &reduction_of(profile)->memos[id];
  if (!memo->without_address) {
    struct profile_frame frame = profile_frame_at(profile, id);
    uint32_t plain;
    frame.address = 0;
    if (profile_add_frame(profile, &frame, &plain) < 0)
      return id;
    memo->without_address = plain + 1;
  }
  return memo->without_address - 1;
}

static bool count_leaf_alone(struct profile *profile, const struct profile_stack *stack) {
  struct profile_stack leaf = leaf_of(profile, *stack);
  return make_memos(reduction_of(profile), profile->frames.count) && count_leaf(profile, &leaf);
}

static bool count_names(struct profile *profile, const struct profile_stack *stack) {
  struct profile_stack named = *stack;
  if (!make_memos(reduction_of(profile), profile->frames.count))
    return false;
  uint32_t frames[PROFILE_DEPTH_MAX];
  for (size_t level = 0; level < stack->depth; level++)
    frames[level] = without_address(profile, stack->frames[level]);
  named.frames = frames;
  return profile_keep_stack(profile, &named);
}

/* Leaves the frame's caller under these labels in its memo. */
static bool find_caller(struct profile *profile, uint32_t labels, uint32_t frame) {
  struct reduction *reduction = reduction_of(profile);
  struct caller_key key = {labels, profile_frame_at(profile, frame).function};
  if (array_reserve(&reduction->callers, &reduction->caller_capacity,
                    reduction->caller_keys.count + 1, sizeof *reduction->callers) < 0)
    return false;
  uint32_t id;
  int added = intern_add(&reduction->caller_keys, &key, sizeof key, &id);
  if (added < 0)
    return false;
  if (added)
    reduction->callers[id] = (struct caller){0};
  reduction->memos[frame].caller = id + 1;
  reduction->memos[frame].labels = labels;
  return true;
}

static bool find_callers(struct profile *profile, const struct profile_stack *stack) {
  struct reduction *reduction = reduction_of(profile);
  struct stack_labels whole = stack->labels;
  whole.cut = 0;
  uint32_t labels = find_labels(reduction, &whole);
  if (!labels || !make_memos(reduction, profile->frames.count))
    return false;
  for (size_t level = 0; level < stack->depth; level++) {
    uint32_t frame = stack->frames[level];
    if (reduction->memos[frame].labels != labels && !find_caller(profile, labels, frame))
      return false;
  }
  return true;
}

static struct caller *caller_of(const struct reduction *reduction, uint32_t frame) {
  return &reduction->callers[reduction->memos[frame].caller - 1];
}

static bool count_totals(struct profile *profile, const struct profile_stack *stack) {
  struct reduction *reduction = reduction_of(profile);
  struct profile_stack leaf = leaf_of(profile, *stack);
  if (!find_callers(profile, stack) || !count_leaf(profile, &leaf))
    return false;
  uint64_t number = ++reduction->stack_count;
  caller_of(reduction, leaf.frames[0])->last_stack = number;
  for (size_t level = 0; level < stack->depth; level++) {
    struct caller *caller = caller_of(reduction, stack->frames[level]);
    if (caller->last_stack == number) {
      callee_vote_against(&caller->callees, stack->weight);
      continue;
    }
    caller->last_stack = number;
    caller->counts.samples += stack->samples;
    caller->counts.weight += stack->weight;
    if (level)
      callee_vote_cast(&caller->callees, reduction->memos[stack->frames[level - 1]].caller - 1,
                       stack->weight);
  }
  return true;
}

static void reduction_destroy(struct profile_reducer *reducer) {
  struct reduction *reduction = (struct reduction *)reducer;
  free(reduction->memos);
  intern_deinit(&reduction->labels);
  intern_deinit(&reduction->caller_keys);
  free(reduction->callers);
  free(reduction);
}

int profile_reduce(struct profile *profile, enum profile_detail detail) {
  if (detail == PROFILE_WHOLE)
    return 0;
  struct reduction *reduction = calloc(1, sizeof *reduction);
  if (!reduction)
    return -ENOMEM;
  static bool (*const counters[])(struct profile *, const struct profile_stack *) = {
      [PROFILE_FUNCTIONS] = count_names,
      [PROFILE_TOTALS] = count_totals,
      [PROFILE_LEAVES] = count_leaf_alone,
  };
  reduction->reducer.count = counters[detail];
  reduction->reducer.needs_addresses = detail != PROFILE_FUNCTIONS;
  reduction->reducer.flush = count_queued_leaves;
  reduction->reducer.destroy = reduction_destroy;
  size_t max_bytes = profile->frames.max_bytes;
  intern_init(&reduction->labels, 0, max_bytes);
  intern_init(&reduction->caller_keys, 0, max_bytes);
  profile->reducer = &reduction->reducer;
  return 0;
}

size_t profile_leaf_count(const struct profile *profile) {
  return profile->stacks.count;
}

struct profile_stack profile_leaf_at(const struct profile *profile, uint32_t id) {
  return leaf_of(profile, profile_stack_at(profile, id));
}

size_t profile_caller_count(const struct profile *profile) {
  return profile->reducer ? reduction_of(profile)->caller_keys.count : 0;
}

struct profile_caller profile_caller_at(const struct profile *profile, uint32_t id) {
  const struct reduction *reduction = reduction_of(profile);
  const struct caller_key *key = intern_key(&reduction->caller_keys, id, NULL);
  const struct stack_labels *labels = intern_key(&reduction->labels, key->labels - 1, NULL);
  struct stack_counts counts = reduction->callers[id].counts;
  struct callee_vote callees = reduction->callers[id].callees;
  const struct caller_key *callee = intern_key(&reduction->caller_keys, callees.callee, NULL);
  callees.callee = callee->function;
  return (struct profile_caller){*labels, key->function, counts.samples, counts.weight, callees};
}
