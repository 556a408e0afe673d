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

struct tally {
  uint64_t samples, weight;
};

static inline void tally_add(struct tally *into, struct tally tally) {
  into->samples += tally.samples;
  into->weight += tally.weight;
}

static inline struct tally tally_less(struct tally whole, struct tally part) {
  return (struct tally){whole.samples - part.samples, whole.weight - part.weight};
}

struct ranked_function {
  uint32_t process, function;
  struct tally self;  /* zero for one that was never the leaf */
  struct tally total; /* recursion counts once */
};

struct ranked_stack {
  uint32_t process;
  bool cut;
  const uint32_t *functions; /* leaf first */
  size_t depth;
  struct tally tally;
};

struct ranking {
  /* What shares are taken of. Unfiltered, it includes stacks that the profile could not hold. */
  struct tally whole;
  struct ranked_function *functions;
  size_t function_count, function_capacity;
  struct ranked_stack *stacks;
  size_t stack_count;
  struct intern stack_keys;
};

/* Both lists are in no order. On -ENOMEM there is nothing to release. */
int ranking_init(struct ranking *ranking, const struct profile *profile,
                 const struct ranking_filter *filter);
void ranking_deinit(struct ranking *ranking);

/* The HASH8 of a series, which is printed as "%08x". */
uint32_t ranked_function_hash8(const struct profile *profile,
                               const struct ranked_function *function);
uint32_t ranked_stack_hash8(const struct profile *profile, const struct ranked_stack *stack);
