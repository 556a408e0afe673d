#include "unwind/frame_chain.h"

#define RECORD_BYTES (2 * sizeof(uint64_t))

/* The user part of the chain begins with the program counter, and the callers follow. */
static bool find_callers(const struct sample *sample, uint64_t pc, const uint64_t **ret,
                         size_t *ret_count) {
  for (size_t i = 0; i + 1 < sample->chain_length; i++) {
    if (sample->chain[i] != (uint64_t)PERF_CONTEXT_USER)
      continue;
    *ret = sample->chain + i + 2;
    *ret_count = sample->chain_length - i - 2;
    return sample->chain[i + 1] == pc;
  }
  return false;
}

/* Retraces the kernel's walk (perf_callchain_user) for as long as that lies in the copy. */
static bool join(struct frame_chain *chain, const struct stack_walk *walk, uint64_t record) {
  struct registers sampled;
  const uint64_t *callers;
  size_t count, passed = 0;
  if (!architecture_read_registers(chain->sample, &sampled) ||
      !find_callers(chain->sample, sampled.values[REGISTER_PC], &callers, &count))
    return false;
  for (uint64_t reached = sampled.values[REGISTER_FP]; reached != record; passed++) {
    uint64_t return_address;
    if (passed == count || !stack_walk_read(walk, reached + sizeof reached, &return_address) ||
        ((return_address ^ callers[passed]) & CODE_ADDRESS_MASK) ||
        !stack_walk_read(walk, reached, &reached))
      return false;
  }
  chain->callers = callers + passed;
  chain->count = count - passed;
  return true;
}

/* Assembly may have put the frame pointer to other uses after it made its record. */
static bool points_to_record(const struct rule *rule, const struct stack_walk *walk) {
  const uint64_t *values = walk->registers.values;
  if (!stack_walk_knows(walk, REGISTER_FP))
    return false;
  if (rule->kind != RULE_OFFSETS || !(rule->flags & RULE_HAS_FRAME_RECORD))
    return true;
  return values[REGISTER_FP] + RECORD_BYTES == values[REGISTER_SP] + (uint64_t)rule->cfa_offset;
}

static enum step_result step_along(struct frame_chain *chain, const struct rule *rule,
                                   struct stack_walk *walk) {
  if (rule->kind == RULE_OUTERMOST)
    return STEP_END;
  if (!(rule->flags & (RULE_HAS_FRAME_RECORD | RULE_KEEPS_CALLERS_RECORD)) || !chain->count ||
      !chain->callers[0])
    return STEP_LOST;
  chain->skipped_caller = rule->flags & RULE_KEEPS_CALLERS_RECORD;
  walk->registers.values[REGISTER_PC] = chain->callers[0] & CODE_ADDRESS_MASK;
  walk->registers.known = REGISTER_BIT(REGISTER_PC);
  walk->interrupted = false;
  chain->callers++;
  chain->count--;
  return STEP_CALLER;
}

static enum step_result step_or_join(struct frame_chain *chain, const struct rule *rule,
                                     struct stack_walk *walk) {
  bool may_join = points_to_record(rule, walk);
  uint64_t record = walk->registers.values[REGISTER_FP];
  enum step_result result = rule_step(rule, walk);
  if (result == STEP_LOST && may_join && join(chain, walk, record))
    return step_along(chain, rule, walk);
  return result;
}

enum step_result frame_chain_step(struct frame_chain *chain, const struct rule *rule,
                                  struct stack_walk *walk) {
  chain->skipped_caller = false;
  enum step_result result =
      chain->callers ? step_along(chain, rule, walk) : step_or_join(chain, rule, walk);
  if ((rule->flags & RULE_INTERRUPTS_CALLER) && !chain->skipped_caller)
    walk->interrupted = true;
  return result;
}
