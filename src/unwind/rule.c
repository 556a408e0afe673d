#include "unwind/rule.h"

#define WORD ((int64_t)sizeof(uint64_t))
#define SAVED_MASK ((1U << SAVED_REGISTER_COUNT) - 1)

const uint8_t rule_saved_registers[SAVED_REGISTER_COUNT] = {SAVED_REGISTERS};

struct rule rule_at_entry(void) {
  struct rule rule = {.kind = RULE_OFFSETS,
                      .cfa_register = REGISTER_SP,
                      .cfa_offset = RETURN_ADDRESS_BYTES,
                      .return_register = REGISTER_RETURN};
  if (RETURN_ADDRESS_BYTES) {
    rule.in_slot = 1;
    rule.slots[0] = -1;
  }
  return rule;
}

bool rule_is_valid(const struct rule *rule) {
  return rule->kind < RULE_KIND_COUNT && rule->cfa_register < REGISTER_COUNT &&
         (rule->index_register < REGISTER_COUNT || rule->index_register == NO_REGISTER) &&
         rule->slot_register < REGISTER_COUNT && rule->return_register < REGISTER_COUNT &&
         !((rule->in_slot | rule->unknown) & ~SAVED_MASK);
}

enum step_result stack_walk_return(struct stack_walk *walk, uint64_t return_address,
                                   uint64_t stack_pointer) {
  struct registers *registers = &walk->registers;
  /* Only a function that has made no call can share its caller's stack pointer. */
  if (stack_pointer < registers->values[REGISTER_SP] ||
      (stack_pointer == registers->values[REGISTER_SP] && !walk->interrupted))
    return STEP_LOST;
  uint64_t preserved = 0;
#pragma GCC unroll 16
  for (size_t i = 1; i < SAVED_REGISTER_COUNT; i++)
    preserved |= REGISTER_BIT(rule_saved_registers[i]);
  registers->known &= preserved;
  registers->known |= REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_PC);
  registers->values[REGISTER_SP] = stack_pointer;
  registers->values[REGISTER_PC] = return_address & CODE_ADDRESS_MASK;
  walk->interrupted = false;
  walk->by_frame_pointer = false;
  return return_address ? STEP_CALLER : STEP_END;
}

static bool find_cfa(const struct rule *rule, const struct stack_walk *walk, uint64_t *ret) {
  if (!stack_walk_knows(walk, rule->cfa_register))
    return false;
  uint64_t base = walk->registers.values[rule->cfa_register];
  if (rule->kind == RULE_INDIRECT) {
    if (rule->index_register != NO_REGISTER) {
      if (!stack_walk_knows(walk, rule->index_register))
        return false;
      base += walk->registers.values[rule->index_register] * WORD;
    }
    if (!stack_walk_read(walk, base + (uint64_t)rule->pointer_offset, &base))
      return false;
  }
  *ret = base + (uint64_t)rule->cfa_offset;
  return true;
}

static void restore_registers(const struct rule *rule, uint64_t cfa, struct stack_walk *walk) {
  struct registers *registers = &walk->registers;
  uint64_t other_base = registers->values[rule->slot_register];
  for (unsigned left = rule->in_slot; left; left &= left - 1) {
    int i = __builtin_ctz(left);
    uint8_t number = rule_saved_registers[i];
    uint64_t base = rule->from_slot_register & 1U << i ? other_base : cfa;
    uint64_t slot = base + (uint64_t)(rule->slots[i] * WORD);
    /* An epilogue's row still names the slots that it has popped. They lie below the copy, and
     * their values are back in the registers. */
    if (stack_walk_read(walk, slot, &registers->values[number]))
      registers->known |= REGISTER_BIT(number);
    else if (slot >= walk->stack_address || number == REGISTER_PC)
      registers->known &= ~REGISTER_BIT(number);
  }
  for (unsigned left = rule->unknown; left; left &= left - 1)
    registers->known &= ~REGISTER_BIT(rule_saved_registers[__builtin_ctz(left)]);
}

static enum step_result step_by_offsets(const struct rule *rule, struct stack_walk *walk) {
  uint64_t cfa;
  if (!find_cfa(rule, walk, &cfa) ||
      (rule->from_slot_register && !stack_walk_knows(walk, rule->slot_register)))
    return STEP_LOST;
  bool return_in_slot = rule->in_slot & 1;
  unsigned holder = return_in_slot ? REGISTER_RETURN : rule->return_register;
  if (!return_in_slot && holder == REGISTER_PC)
    return STEP_LOST;
  restore_registers(rule, cfa, walk);
  if (!stack_walk_knows(walk, holder))
    return STEP_LOST;
  return stack_walk_return(walk, walk->registers.values[holder], cfa);
}

static enum step_result step_by_frame_pointer(struct stack_walk *walk) {
  struct registers *registers = &walk->registers;
  uint64_t record = registers->values[REGISTER_FP], return_address;
  if (!stack_walk_knows(walk, REGISTER_FP))
    return STEP_LOST;
  /* Zero ends a chain of frame pointers; anywhere else it is just a register's value. */
  if (!record)
    return walk->by_frame_pointer ? STEP_END : STEP_LOST;
  if (record % WORD || record < registers->values[REGISTER_SP] ||
      !stack_walk_read(walk, record, &registers->values[REGISTER_FP]) ||
      !stack_walk_read(walk, record + WORD, &return_address) ||
      (!return_address && !walk->by_frame_pointer))
    return STEP_LOST;
  registers->known = REGISTER_BIT(REGISTER_FP);
  enum step_result result = stack_walk_return(walk, return_address, record + 2 * WORD);
  walk->by_frame_pointer = true;
  return result;
}

/* The handler may have run on another stack, so the stack pointer can move either way. */
static enum step_result step_out_of_signal(struct stack_walk *walk) {
  struct registers *registers = &walk->registers;
  uint64_t frame = registers->values[REGISTER_SP];
  for (unsigned number = 0; number < REGISTER_COUNT; number++)
    if (!stack_walk_read(walk, frame + architecture_signal_slot(number),
                         &registers->values[number]))
      return STEP_LOST;
  registers->known = REGISTER_BIT(REGISTER_COUNT) - 1;
  walk->interrupted = true;
  walk->by_frame_pointer = false;
  return STEP_CALLER;
}

enum step_result rule_step(const struct rule *rule, struct stack_walk *walk) {
  switch (rule->kind) {
  case RULE_OFFSETS:
  case RULE_INDIRECT:
    return step_by_offsets(rule, walk);
  case RULE_FRAME_POINTER:
    return step_by_frame_pointer(walk);
  case RULE_OUTERMOST:
    return STEP_END;
  case RULE_BEFORE_FUNCTION:
    return walk->interrupted ? STEP_LOST : STEP_END;
  case RULE_SIGNAL:
    return step_out_of_signal(walk);
  default:
    return STEP_LOST;
  }
}
