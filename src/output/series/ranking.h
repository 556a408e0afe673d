/* One event's share of a profile, added up by function and by stack. Both are told apart by their
 * process and their names alone, never by address. Every id here is a text of that profile. */
#pragma once

#include "profile/callee_vote.h"
#include "profile/profile.h"

/* Stands in for the missing callers of a cut stack, wherever a stack is named or hashed. */
#define RANKING_CUT_FRAME "[cut]"

/* The labels that a report can be narrowed by. */
enum label_kind { LABEL_CGROUP, LABEL_PROCESS, LABEL_THREAD, LABEL_KINDS };

static inline uint32_t label_of(const struct stack_labels *labels, enum label_kind kind) {
  const uint32_t texts[LABEL_KINDS] = {labels->cgroup, labels->process, labels->thread};
  return texts[kind];
}

/* Whether a text passes as a label of each kind. */
struct label_matches {
  bool as[LABEL_KINDS];
};

struct ranking_filter {
  uint32_t event;                      /* index in the profile's events */
  const char *cgroup;                  /* this Cgroup scope and those inside it; NULL for all */
  const char *task;                    /* NULL for all */
  const struct label_matches *matches; /* by text; NULL for all */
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
  struct callee_vote callees;
  bool passes_through;
};

struct ranked_stack {
  uint32_t process;
  bool cut;
  const uint32_t *frames; /* leaf first; those of one of the stacks that have these names */
  size_t depth;
  uint64_t identity; /* a hash of the names, the same in every profile of this process */
  struct amount amount;
};

/* What the rankings of one profile share. */
struct ranking_index {
  const struct profile *profile;
  uint64_t *text_hashes; /* by id; they identify a name from one profile to the next */
  uint32_t *functions;   /* by frame */
};

struct ranking {
  struct amount whole;
  struct ranked_function *functions;
  size_t function_count, function_capacity;
  struct ranked_stack *stacks;
  size_t stack_count;
};

/* Whether a stack passes all of the filter but its `cgroup`. */
bool labels_match(const struct profile *profile, const struct stack_labels *labels,
                  const struct ranking_filter *filter);
/* What shares are taken of, given the sum of the stacks that pass. Those that the profile could not
 * hold have no labels, so they count only where the filter is by event alone. */
struct amount ranking_whole(const struct profile *profile, const struct ranking_filter *filter,
                            struct amount held);

/* Release it even after a failure. */
int ranking_index_init(struct ranking_index *index, const struct profile *profile);
void ranking_index_deinit(struct ranking_index *index);

/* Both lists are in no order. On -ENOMEM there is nothing to release. */
int ranking_init(struct ranking *ranking, const struct profile *profile,
                 const struct ranking_filter *filter);
/* The same, for one of several rankings of a profile. */
int ranking_init_from(struct ranking *ranking, const struct ranking_index *index,
                      const struct ranking_filter *filter);
void ranking_deinit(struct ranking *ranking);

/* As a ranked stack's. */
uint64_t ranked_function_identity(const struct ranking_index *index,
                                  const struct ranked_function *function);
/* The function's name at a level of the stack, 0 being the leaf. */
const char *ranked_stack_function(const struct profile *profile, const struct ranked_stack *stack,
                                  size_t level);

/* The HASH8 of a series, which is printed as "%08x". */
uint32_t ranked_function_hash8(const struct profile *profile,
                               const struct ranked_function *function);
uint32_t ranked_stack_hash8(const struct profile *profile, const struct ranked_stack *stack);
