#include "symbolizer/cfi_rows.h"

#include "base/util.h"
#include "symbolizer/cfi_expression.h"
#include "symbolizer/leb128.h"
#include "symbolizer/prologue.h"

#include <dwarf.h>
#include <errno.h>

#define WORD 8
#define REGISTER_NUMBER_MAX 127
#define STATE_DEPTH_MAX 16
/* The only expression that looks at the program counter is the PLT's, which repeats like this. */
#define PLT_ENTRY_BYTES 16
#define EXPRESSION_ROWS_MAX 4096

enum place { IN_PLACE, UNDEFINED, IN_SLOT, ELSEWHERE };

struct register_state {
  enum place place;
  int16_t slot; /* in words from the CFA */
};

/* The registers of SAVED_REGISTERS, then the stack pointer. */
#define TRACKED_COUNT (SAVED_REGISTER_COUNT + 1)
#define TRACKED_SP SAVED_REGISTER_COUNT

struct row_state {
  uint64_t cfa_register, cfa_offset;
  bool cfa_is_expression, cfa_depends_on_pc;
  struct register_state registers[TRACKED_COUNT];
};

struct machine {
  const struct fde *fde;
  struct page *page;
  uint64_t address;
  struct row_state row, initial, remembered[STATE_DEPTH_MAX];
  size_t depth;
  size_t expression_rows;
  uint64_t frame_set_at; /* where the frame pointer first became the CFA's register, or 0 */
  int local_words;       /* negative when unknown */
};

/* NULL for a register that unwinding never needs. */
static struct register_state *tracked(struct row_state *row, uint64_t number) {
  if (number == REGISTER_SP)
    return &row->registers[TRACKED_SP];
  for (size_t i = 0; i < SAVED_REGISTER_COUNT; i++)
    if (rule_saved_registers[i] == number)
      return &row->registers[i];
  return NULL;
}

static void set_place(struct machine *machine, uint64_t number, enum place place) {
  struct register_state *state = tracked(&machine->row, number);
  if (state)
    *state = (struct register_state){.place = place};
}

static void set_slot(struct machine *machine, uint64_t number, uint64_t factor) {
  struct register_state *state = tracked(&machine->row, number);
  int64_t offset = (int64_t)(factor * machine->fde->cie->data_alignment);
  int16_t slot = (int16_t)(offset / WORD);
  if (state)
    *state = (struct register_state){(int64_t)slot * WORD == offset ? IN_SLOT : ELSEWHERE, slot};
}

static void restore(struct machine *machine, uint64_t number) {
  struct register_state *state = tracked(&machine->row, number);
  if (state)
    *state = *tracked(&machine->initial, number);
}

/* False for a row that is more than offsets. */
static bool read_off_rule(const struct row_state *row, struct rule *ret) {
  if (row->registers[0].place == UNDEFINED) {
    *ret = (struct rule){.kind = RULE_OUTERMOST};
    return true;
  }
  *ret = (struct rule){.kind = RULE_OFFSETS,
                       .cfa_register = (uint8_t)row->cfa_register,
                       .cfa_offset = (int32_t)row->cfa_offset,
                       .return_register = REGISTER_RETURN};
  for (size_t i = 0; i < SAVED_REGISTER_COUNT; i++) {
    if (row->registers[i].place == ELSEWHERE)
      return false;
    if (row->registers[i].place == UNDEFINED)
      ret->unknown |= 1U << i;
    if (row->registers[i].place == IN_SLOT) {
      ret->in_slot |= 1U << i;
      ret->slots[i] = row->registers[i].slot;
    }
  }
  return !row->cfa_is_expression && row->cfa_register < REGISTER_COUNT &&
         ret->cfa_offset == (int64_t)row->cfa_offset &&
         row->registers[TRACKED_SP].place <= UNDEFINED;
}

static int paint_by_expression(struct machine *machine, uint64_t start, uint64_t end) {
  struct rule rules[PLT_ENTRY_BYTES];
  size_t period = machine->row.cfa_depends_on_pc ? SMALLER(end - start, PLT_ENTRY_BYTES) : 1;
  for (size_t i = 0; i < period; i++) {
    if (++machine->expression_rows > EXPRESSION_ROWS_MAX)
      return -E2BIG;
    int error = cfi_expression_rule(machine->fde, start + i, &rules[i]);
    if (error < 0)
      return error;
  }
  if (period == 1)
    page_paint(machine->page, start, end, &rules[0]);
  for (uint64_t at = start; period > 1 && at < end; at++)
    page_paint(machine->page, at, at + 1, &rules[(at - start) % period]);
  return 0;
}

/* Pushed registers lie between the frame pointer and the local variables. */
static uint16_t frame_words(struct machine *machine, const struct rule *rule) {
  if (!machine->frame_set_at) {
    machine->frame_set_at = machine->address;
    machine->local_words = prologue_local_words(machine->page, machine->address,
                                                machine->fde->start + machine->fde->size);
  }
  /* The cold part of a split function begins with its frame already made. */
  if (machine->local_words < 0 || machine->frame_set_at == machine->fde->start)
    return FRAME_WORDS_UNKNOWN;
  int lowest_slot = rule->slots[1];
  for (size_t i = 2; i < SAVED_REGISTER_COUNT; i++)
    lowest_slot = SMALLER(lowest_slot, rule->slots[i]);
  int pushed_words = rule->slots[1] - lowest_slot;
  /* A lone word that would leave the stack unaligned is padding for the arguments of one call. */
  bool is_padding = machine->local_words == 1 && pushed_words % 2 == 0;
  return (uint16_t)(pushed_words + (is_padding ? 0 : machine->local_words));
}

/* Paints the current row, which lasts for `length` bytes. */
static int advance(struct machine *machine, uint64_t length) {
  length = SMALLER(length, machine->fde->start + machine->fde->size - machine->address);
  uint64_t start = LARGER(machine->address, machine->page->start);
  uint64_t end = SMALLER(machine->address + length, machine->page->end);
  struct rule rule;
  if (read_off_rule(&machine->row, &rule)) {
    if (rule.kind == RULE_OFFSETS && rule.cfa_register == REGISTER_FP)
      rule.frame_words = frame_words(machine, &rule);
    page_paint(machine->page, start, end, &rule);
  } else if (start < end) {
    int error = paint_by_expression(machine, start, end);
    if (error < 0)
      return error;
  }
  machine->address += length;
  return 0;
}

static uint64_t take_register(struct cursor *cursor) {
  uint64_t number = cursor_uleb128(cursor);
  if (number > REGISTER_NUMBER_MAX)
    cursor->overrun = true;
  return number;
}

/* Returns whether the expression may read the program counter. */
static bool skip_expression(struct cursor *cursor) {
  uint64_t size = cursor_uleb128(cursor);
  const uint8_t *bytes = cursor_take(cursor, size, 1);
  return bytes && memchr(bytes, DW_OP_breg0 + REGISTER_PC, size);
}

static bool run_cfa_instruction(struct machine *machine, uint8_t op, struct cursor *cursor) {
  struct row_state *row = &machine->row;
  if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register) {
    row->cfa_register = take_register(cursor);
    row->cfa_is_expression = false;
    row->cfa_depends_on_pc = false;
  }
  switch (op) {
  case DW_CFA_def_cfa:
  case DW_CFA_def_cfa_offset:
    row->cfa_offset = cursor_uleb128(cursor);
    return true;
  case DW_CFA_def_cfa_sf:
  case DW_CFA_def_cfa_offset_sf:
    row->cfa_offset = cursor_sleb128(cursor) * machine->fde->cie->data_alignment;
    return true;
  case DW_CFA_def_cfa_expression:
    row->cfa_is_expression = true;
    row->cfa_depends_on_pc = skip_expression(cursor);
    return true;
  default:
    return op == DW_CFA_def_cfa_register;
  }
}

static bool run_register_instruction(struct machine *machine, uint8_t op, struct cursor *cursor) {
  uint64_t number = take_register(cursor);
  switch (op) {
  case DW_CFA_offset_extended:
    set_slot(machine, number, cursor_uleb128(cursor));
    return true;
  case DW_CFA_offset_extended_sf:
    set_slot(machine, number, cursor_sleb128(cursor));
    return true;
  case DW_CFA_restore_extended:
    restore(machine, number);
    return true;
  case DW_CFA_undefined:
    set_place(machine, number, UNDEFINED);
    return true;
  case DW_CFA_same_value:
    set_place(machine, number, IN_PLACE);
    return true;
  case DW_CFA_register:
    take_register(cursor);
    break;
  case DW_CFA_val_offset:
  case DW_CFA_val_offset_sf:
    cursor_uleb128(cursor);
    break;
  case DW_CFA_expression:
  case DW_CFA_val_expression:
    skip_expression(cursor);
    break;
  default:
    return false;
  }
  set_place(machine, number, ELSEWHERE);
  return true;
}

static int run_instruction(struct machine *machine, struct cursor *cursor) {
  uint64_t alignment = machine->fde->cie->code_alignment;
  uint8_t op = cursor_u8(cursor), operand = op & 0x3f;
  /* Three instructions have their operand in the same byte. */
  switch (op & 0xc0 ? op & 0xc0 : op) {
  case DW_CFA_advance_loc:
    return advance(machine, operand * alignment);
  case DW_CFA_advance_loc1:
    return advance(machine, cursor_u8(cursor) * alignment);
  case DW_CFA_advance_loc2:
    return advance(machine, cursor_u16(cursor) * alignment);
  case DW_CFA_advance_loc4:
    return advance(machine, cursor_u32(cursor) * alignment);
  case DW_CFA_offset:
    set_slot(machine, operand, cursor_uleb128(cursor));
    return 0;
  case DW_CFA_restore:
    restore(machine, operand);
    return 0;
  case DW_CFA_remember_state:
    if (machine->depth == STATE_DEPTH_MAX)
      return -EBADMSG;
    machine->remembered[machine->depth++] = machine->row;
    return 0;
  case DW_CFA_restore_state:
    if (!machine->depth)
      return -EBADMSG;
    machine->row = machine->remembered[--machine->depth];
    return 0;
  case DW_CFA_GNU_args_size:
    cursor_uleb128(cursor);
    return 0;
  case DW_CFA_nop:
  case DW_CFA_AARCH64_negate_ra_state: /* the signature is masked off in any case */
    return 0;
  default:
    if (run_cfa_instruction(machine, op, cursor) || run_register_instruction(machine, op, cursor))
      return 0;
    return -EBADMSG;
  }
}

static int run(struct machine *machine, struct cursor cursor) {
  while (cursor.left && machine->address < machine->page->end) {
    int error = run_instruction(machine, &cursor);
    if (error < 0)
      return error;
    if (cursor.overrun)
      return -EBADMSG;
  }
  return 0;
}

int cfi_rows_paint(const struct fde *fde, struct page *page) {
  uint64_t end = fde->start + fde->size;
  /* The kernel's layout says where the registers are, and so its expressions are not needed. */
  if (fde->cie->is_signal_frame) {
    page_paint(page, fde->start, end, &(struct rule){.kind = RULE_SIGNAL});
    return 0;
  }
  struct machine machine = {
      .fde = fde, .page = page, .address = fde->start, .row = {.cfa_register = NO_REGISTER}};
  int error = run(&machine, cursor_over(fde->cie->instructions, fde->cie->instructions_size));
  machine.initial = machine.row;
  if (error == 0)
    error = run(&machine, fde->instructions);
  if (error == 0)
    error = advance(&machine, UINT64_MAX);
  if (error < 0)
    page_paint(page, machine.address, end, &(struct rule){.kind = RULE_UNKNOWN});
  return error;
}
