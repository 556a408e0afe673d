/* One event's share of a profile, added up by function and by stack. Both are told apart by their
 * process and their names alone, never by address. Every id here is a text of that profile. */
#pragma once

#include "stacks/profile.h"

/* Stands in for the missing callers of a cut stack, wherever a stack is named or hashed. */
#define RANKING_CUT_FRAME "[cut]"

struct ranking_filter {
  uint32_t event;     /* index in the profile's events */
  const char *cgroup; /* this Cgroup scope and those inside it; NULL for all */
  const char *task;   /* NULL for all */
};

struct amount {
  uint64_t samples, weight;
};

static inline void amount_add(struct amount *into, struct amount amount) {
  into->samples += amount.samples;
  into->weight += amount.weight;
}

static inline struct amount amount_less(struct amount whole, struct amount part) {
  return (struct amount){whole.samples - part.samples, whole.weight - part.weight};
}

struct ranked_function {
  uint32_t process, function;
  struct amount self;  /* zero for one that was never the leaf */
  struct amount total; /* recursion counts once */
};

struct ranked_stack {
  uint32_t process;
  bool cut;
  const uint32_t *functions; /* leaf first */
  size_t depth;
  struct amount amount;
};

struct ranking {
  struct amount whole;
  struct ranked_function *functions;
  size_t function_count, function_capacity;
  struct ranked_stack *stacks;
  size_t stack_count;
  struct intern stack_keys;
};

/* Whether a stack is of this event and, unless `task` is NULL, in that task. */
bool labels_match(const struct profile *profile, const struct stack_labels *labels, uint32_t event,
                  const char *task);
/* What shares are taken of, given the sum of the stacks that pass. Those that the profile could not
 * hold belong to no known cgroup or task, so they count only where there is no such filter. */
struct amount ranking_whole(const struct profile *profile, const struct ranking_filter *filter,
                            struct amount held);

/* Both lists are in no order. On -ENOMEM there is nothing to release. */
int ranking_init(struct ranking *ranking, const struct profile *profile,
                 const struct ranking_filter *filter);
void ranking_deinit(struct ranking *ranking);

/* The HASH8 of a series, which is printed as "%08x". */
uint32_t ranked_function_hash8(const struct profile *profile,
                               const struct ranked_function *function);
uint32_t ranked_stack_hash8(const struct profile *profile, const struct ranked_stack *stack);
