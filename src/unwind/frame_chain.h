/* The return addresses that the kernel found, at the time of the sample, by following frame
 * pointers. It follows them wherever they lead, so the chain goes on where the copy of the stack
 * cannot: past its end, and from Go's system stack or a signal stack to the stack that was left.
 *
 * By itself the chain proves nothing, since the frame pointer may hold any value. A walk joins it
 * only at a frame record (a saved frame pointer and a return address) that the rules have led to,
 * and that the kernel's walk must have come to as well. From then on only the program counter is
 * known. */
#pragma once

#include "unwind/rule.h"

/* All zero, with `sample` set, has not been joined. */
struct frame_chain {
  const struct sample *sample;
  const uint64_t *callers; /* those still to come; NULL until it is joined */
  size_t count;
  bool skipped_caller; /* the last step went to the caller's caller, and the one between is lost */
};

static inline bool frame_chain_applies(const struct frame_chain *chain, const struct rule *rule) {
  return rule->flags || chain->callers;
}

/* As rule_step, which it tries first. */
enum step_result frame_chain_step(struct frame_chain *chain, const struct rule *rule,
                                  struct stack_walk *walk);
