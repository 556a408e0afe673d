/* Profiles that keep only what a report will show. Distinct stacks never stop coming, while a
 * program has only so many addresses and functions, so a long capture or a day of snapshots then
 * takes little memory. A reduced profile cannot be saved, nor merged into another.
 *
 * A stack's "leaf" here is the frame whose own time it is, which need not be the first. */
#pragma once

#include "profile/callee_vote.h"
#include "profile/profile.h"

enum profile_detail {
  PROFILE_WHOLE,
  PROFILE_FUNCTIONS, /* stacks lose their addresses */
  PROFILE_TOTALS,    /* stacks are their leaves alone; the other functions become callers */
  PROFILE_LEAVES,    /* the same, with no callers */
};

/* The samples that had a function in their stack, but not as their leaf. */
struct profile_caller {
  struct stack_labels labels; /* `cut` is 0 */
  uint32_t function;          /* text */
  uint64_t samples, weight;
  struct callee_vote callees;
};

/* Call once, before the first stack. */
int profile_reduce(struct profile *profile, enum profile_detail detail);

/* Stacks of one frame, with its address, which together hold each sample once. */
size_t profile_leaf_count(const struct profile *profile);
struct profile_stack profile_leaf_at(const struct profile *profile, uint32_t id);
/* None unless the detail is PROFILE_TOTALS. */
size_t profile_caller_count(const struct profile *profile);
struct profile_caller profile_caller_at(const struct profile *profile, uint32_t id);
