/* How to get from the registers at one address to those of its caller. Nearly every row of an
 * unwind table reduces to a few offsets, which are cached; libunwind steps through the others. */
#pragma once

#include "stacks/architecture.h"
#include "stacks/unwind_table.h"

enum rule_kind {
  RULE_FRAME_POINTER, /* no table covers the address */
  RULE_OFFSETS,
  RULE_OUTERMOST,
  RULE_LIBUNWIND,
  RULE_LIBUNWIND_SIGNAL, /* the "caller" was interrupted, and made no call */
  RULE_KERNEL_SIGNAL,    /* the same, by architecture_signal_layout */
};

struct rule {
  int32_t frame_offset; /* the caller's stack pointer is `frame_register` plus this */
  uint8_t frame_register;
  uint8_t kind;                           /* enum rule_kind */
  saved_slot saved[SAVED_REGISTER_COUNT]; /* in words from there; 0 if still in its register */
};

/* A walk up the copy of one thread's stack. */
struct stack_walk {
  struct registers registers;
  const uint8_t *stack;
  uint64_t stack_address;
  size_t stack_size;
  bool interrupted;      /* the program counter is the next instruction, not a return address */
  bool by_frame_pointer; /* that is how we came here */
  int table_reads_left;  /* bounds the time that libunwind can spend on the sample */
};

enum step_result { STEP_CALLER, STEP_END, STEP_LOST };

struct rule rule_from_row(Dwarf_Frame *row);
/* For every kind but libunwind's two. */
enum step_result rule_step(const struct rule *rule, struct stack_walk *walk);

static inline bool stack_walk_read(const struct stack_walk *walk, uint64_t address, uint64_t *ret) {
  uint64_t offset = address - walk->stack_address;
  if (offset >= walk->stack_size || walk->stack_size - offset < sizeof *ret)
    return false;
  __builtin_memcpy(ret, walk->stack + offset, sizeof *ret);
  return true;
}

/* Ends a step to a caller: forgets the registers that a call destroys, and checks for progress. */
enum step_result stack_walk_return(struct stack_walk *walk, uint64_t return_address,
                                   uint64_t stack_pointer);
