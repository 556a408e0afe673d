#include "stacks/rule.h"

#include <dwarf.h>

#define WORD ((int64_t)sizeof(uint64_t))

static const uint8_t saved_registers[SAVED_REGISTER_COUNT] = {SAVED_REGISTERS};

enum whereabouts { IN_PLACE, UNDEFINED, IN_SLOT, ELSEWHERE };

/* libdw words "saved at an offset from the frame" as an expression of one or two operations. */
static enum whereabouts find_register(Dwarf_Frame *row, int number, saved_slot *ret) {
  Dwarf_Op storage[3], *ops;
  size_t count;
  if (dwarf_frame_register(row, number, storage, &ops, &count) != 0)
    return ELSEWHERE;
  if (!count)
    return ops ? UNDEFINED : IN_PLACE;
  if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
    return ELSEWHERE;
  int64_t offset = (int64_t)ops[1].number;
  *ret = (saved_slot)(offset / WORD);
  return *ret && *ret * WORD == offset ? IN_SLOT : ELSEWHERE;
}

static bool find_frame(Dwarf_Frame *row, struct rule *rule) {
  Dwarf_Op *ops;
  size_t count;
  if (dwarf_frame_cfa(row, &ops, &count) != 0 || count != 1 || ops[0].atom != DW_OP_bregx ||
      ops[0].number >= REGISTER_COUNT)
    return false;
  rule->frame_register = (uint8_t)ops[0].number;
  rule->frame_offset = (int32_t)ops[0].number2;
  return rule->frame_offset == (int64_t)ops[0].number2;
}

/* False for the likes of longjmp, which say where the caller's stack pointer is kept. */
static bool frame_is_stack_pointer(Dwarf_Frame *row) {
  Dwarf_Op storage[3], *ops;
  size_t count;
  return dwarf_frame_register(row, REGISTER_SP, storage, &ops, &count) == 0 &&
         (!count ||
          (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_stack_value));
}

struct rule rule_from_row(Dwarf_Frame *row) {
  bool signal = false;
  dwarf_frame_info(row, NULL, NULL, &signal);
  if (signal)
    return (struct rule){.kind = RULE_LIBUNWIND_SIGNAL};
  struct rule rule = {.kind = RULE_OFFSETS};
  for (size_t i = 0; i < SAVED_REGISTER_COUNT; i++) {
    /* libdw calls some registers undefined that the row merely does not mention. */
    enum whereabouts where = find_register(row, saved_registers[i], &rule.saved[i]);
    if (where == UNDEFINED && saved_registers[i] == REGISTER_RETURN)
      return (struct rule){.kind = RULE_OUTERMOST};
    if (where == ELSEWHERE)
      return (struct rule){.kind = RULE_LIBUNWIND};
  }
  if (!find_frame(row, &rule) || !frame_is_stack_pointer(row))
    rule.kind = RULE_LIBUNWIND;
  return rule;
}

enum step_result stack_walk_return(struct stack_walk *walk, uint64_t return_address,
                                   uint64_t stack_pointer) {
  struct registers *registers = &walk->registers;
  /* Only a function that has made no call can share its caller's stack pointer. */
  if (stack_pointer < registers->values[REGISTER_SP] + !walk->interrupted)
    return STEP_LOST;
  uint64_t preserved = 0;
#pragma GCC unroll 16
  for (size_t i = 1; i < SAVED_REGISTER_COUNT; i++)
    preserved |= REGISTER_BIT(saved_registers[i]);
  registers->known =
      (registers->known & preserved) | REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_PC);
  registers->values[REGISTER_SP] = stack_pointer;
  registers->values[REGISTER_PC] = return_address & CODE_ADDRESS_MASK;
  walk->interrupted = walk->by_frame_pointer = false;
  return return_address ? STEP_CALLER : STEP_END;
}

static enum step_result step_by_offsets(const struct rule *rule, struct stack_walk *walk) {
  struct registers *registers = &walk->registers;
  if (!(registers->known & REGISTER_BIT(rule->frame_register)))
    return STEP_LOST;
  uint64_t frame = registers->values[rule->frame_register] + (uint64_t)rule->frame_offset;
  if (!rule->saved[0] && REGISTER_RETURN == REGISTER_PC)
    return STEP_LOST;
#pragma GCC unroll 16
  for (size_t i = 0; i < SAVED_REGISTER_COUNT; i++) {
    if (!rule->saved[i])
      continue;
    uint8_t number = saved_registers[i];
    uint64_t slot = frame + (uint64_t)(rule->saved[i] * WORD);
    /* An epilogue's row still names the slots that it has popped. They lie below the copy, and
     * their values are back in the registers. */
    if (stack_walk_read(walk, slot, &registers->values[number]))
      registers->known |= REGISTER_BIT(number);
    else if (slot >= walk->stack_address || number == REGISTER_PC)
      registers->known &= ~REGISTER_BIT(number);
  }
  if (!(registers->known & REGISTER_BIT(REGISTER_RETURN)))
    return STEP_LOST;
  return stack_walk_return(walk, registers->values[REGISTER_RETURN], frame);
}

/* libunwind's own fallback leaves the stack pointer wrong, which loses every later frame. */
static enum step_result step_by_frame_pointer(struct stack_walk *walk) {
  struct registers *registers = &walk->registers;
  uint64_t record = registers->values[REGISTER_FP], return_address;
  if (!(registers->known & REGISTER_BIT(REGISTER_FP)))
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

static enum step_result step_out_of_signal(struct stack_walk *walk) {
  struct registers *registers = &walk->registers;
  uint64_t saved = registers->values[REGISTER_SP] + architecture_signal_layout.registers_offset;
  for (unsigned number = 0; number < REGISTER_COUNT; number++)
    if (!stack_walk_read(walk, saved + number * WORD, &registers->values[number]))
      return STEP_LOST;
  registers->known = REGISTER_BIT(REGISTER_COUNT) - 1;
  walk->interrupted = true;
  walk->by_frame_pointer = false;
  return STEP_CALLER;
}

enum step_result rule_step(const struct rule *rule, struct stack_walk *walk) {
  switch (rule->kind) {
  case RULE_OFFSETS:
    return step_by_offsets(rule, walk);
  case RULE_OUTERMOST:
    return STEP_END;
  case RULE_KERNEL_SIGNAL:
    return step_out_of_signal(walk);
  default:
    return step_by_frame_pointer(walk);
  }
}
