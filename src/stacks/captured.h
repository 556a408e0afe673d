/* The stacks that have been captured and not yet named, each with its samples and their weight. */
#pragma once

#include "stacks/stacks.h"
#include "stacks/unwinder.h"

struct captured_stacks {
  size_t max_bytes;
  struct intern labels, stacks;
};

struct stack_count {
  uint64_t samples, weight;
  uint64_t held_since_ns; /* when it was first kept back for want of names; 0 if never */
};

/* The text lasts until the next stack is added. An empty one is absent. */
struct label_texts {
  enum profile_unit unit;
  const char *event, *process, *cgroup, *task, *thread;
};

struct counted_stack {
  uint32_t labels;
  bool cut, leaf_is_older;
  const uint32_t *locations;
  size_t depth;
  struct stack_count count;
};

void captured_stacks_init(struct captured_stacks *counts, size_t max_bytes);
void captured_stacks_deinit(struct captured_stacks *counts);
/* Keeps its memory for the next interval. */
void captured_stacks_clear(struct captured_stacks *counts);
size_t captured_stacks_bytes(const struct captured_stacks *counts);
bool captured_stacks_are_half_full(const struct captured_stacks *counts);

/* Fills in the id of a stack's labels. Both fail with -ENOSPC at the cap, or with -ENOMEM. */
int captured_stacks_add_labels(struct captured_stacks *counts, const struct label_texts *labels,
                               uint32_t *ret);
int captured_stacks_add(struct captured_stacks *counts, const struct counted_stack *stack);

/* Ids are dense, below `counts->stacks.count` and `counts->labels.count`. */
struct counted_stack captured_stacks_at(const struct captured_stacks *counts, uint32_t id);
struct label_texts captured_stacks_labels(const struct captured_stacks *counts, uint32_t id);
