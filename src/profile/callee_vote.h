/* Finds pass-through frames, such as _start and clone3, whose total only repeats that of their one
 * callee. A weighted Boyer-Moore majority vote finds that callee with no table of calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Not all: the dynamic loader has a _start too, and clone3 has some time of its own. */
#define PASS_THROUGH_SHARE 0.98

/* All zero is empty. Two votes merge by casting one's lead in the other. */
struct callee_vote {
  uint32_t callee; /* text */
  uint64_t lead;   /* at most the callee's weight, and at least that less all the others' */
};

static inline void callee_vote_cast(struct callee_vote *vote, uint32_t callee, uint64_t weight) {
  if (vote->callee == callee)
    vote->lead += weight;
  else if (vote->lead >= weight)
    vote->lead -= weight;
  else
    *vote = (struct callee_vote){callee, weight - vote->lead};
}

/* For a stack in which the function is the leaf, or is there again by recursion. */
static inline void callee_vote_against(struct callee_vote *vote, uint64_t weight) {
  vote->lead -= weight < vote->lead ? weight : vote->lead;
}

/* A callee that has other callers does not stand for this one, which must then be shown. */
static inline bool callee_vote_passes_through(struct callee_vote vote, uint64_t total,
                                              uint64_t callee_total) {
  double least = PASS_THROUGH_SHARE * (double)(total > callee_total ? total : callee_total);
  return vote.lead && (double)vote.lead >= least;
}
