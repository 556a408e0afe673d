/* How to get from the registers at one address to those of its caller.
 *
 * The symbolizer compiles each row of a file's unwind tables into one rule: plain numbers, with no
 * expression left to evaluate. Stepping by a rule reads nothing but the copy of the stack, so the
 * privileged side needs no parser. The CFA (canonical frame address) is the caller's stack
 * pointer. */
#pragma once

#include "unwind/architecture.h"

enum rule_kind {
  RULE_FRAME_POINTER, /* no table covers the address */
  RULE_OFFSETS,       /* CFA = cfa_register + cfa_offset */
  RULE_INDIRECT,      /* CFA = *(cfa_register + 8 * index_register + pointer_offset) + cfa_offset */
  RULE_OUTERMOST,
  /* The byte before a function, in no function itself. No call ends there, so a return address
   * just after it was planted, as makecontext does at the bottom of a fiber's stack. */
  RULE_BEFORE_FUNCTION,
  RULE_SIGNAL,  /* the kernel saved the registers of the code that it interrupted */
  RULE_UNKNOWN, /* the caller cannot be found */
  RULE_KIND_COUNT,
};

/* What the rules of Go's code know besides. See frame_chain.h. */
enum rule_flag {
  RULE_HAS_FRAME_RECORD = 1,     /* the frame pointer is this frame's own */
  RULE_KEEPS_CALLERS_RECORD = 2, /* it is still the caller's */
  RULE_INTERRUPTS_CALLER = 4,    /* no call was made: the return address is the next instruction */
};

#define NO_REGISTER UINT8_MAX
#define FRAME_WORDS_UNKNOWN UINT16_MAX

/* Bit i of each mask, and slots[i], are about entry i of SAVED_REGISTERS. A register in no mask
 * keeps its value. There is no padding, so rules can be compared as bytes. */
struct rule {
  int32_t cfa_offset, pointer_offset;
  uint8_t kind; /* enum rule_kind */
  uint8_t cfa_register, index_register, slot_register;
  uint8_t return_register; /* holds the return address, unless that is in a slot */
  uint8_t flags;           /* enum rule_flag */
  uint16_t in_slot;
  uint16_t from_slot_register; /* these slots count from that register, the others from the CFA */
  uint16_t unknown;
  uint16_t frame_words; /* the frame pointer is at least this far above the stack pointer */
  int16_t slots[SAVED_REGISTER_COUNT | 1]; /* in words */
};

extern const uint8_t rule_saved_registers[SAVED_REGISTER_COUNT];

/* The rule at a function's first instruction. */
struct rule rule_at_entry(void);
/* Whether stepping by it stays within bounds. */
bool rule_is_valid(const struct rule *rule);

/* A walk up the copy of one thread's stack. */
struct stack_walk {
  struct registers registers;
  const uint8_t *stack;
  uint64_t stack_address;
  size_t stack_size;
  bool interrupted;      /* the program counter is the next instruction, not a return address */
  bool by_frame_pointer; /* that is how we came here */
};

enum step_result { STEP_CALLER, STEP_END, STEP_LOST };

enum step_result rule_step(const struct rule *rule, struct stack_walk *walk);

static inline bool stack_walk_knows(const struct stack_walk *walk, unsigned number) {
  return walk->registers.known & REGISTER_BIT(number);
}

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
