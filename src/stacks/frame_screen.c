#include "stacks/frame_screen.h"

#include "base/cursor.h"
#include "base/util.h"
#include "stacks/architecture.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define ENTRY_MAX_BYTES (32 * KIB)
#define EXPRESSION_MAX_BYTES 64
#define REGISTER_NUMBER_MAX 127
#define REMEMBERED_STATES_MAX 1024
#define STATE_DEPTH_MAX 16
#define COMMON_ENTRIES_MAX 256

/* A CIE that passed. */
struct common_entry {
  uint64_t offset;
  uint8_t address_encoding;
};

struct screen {
  const uint8_t *section;
  uint64_t address;
  struct common_entry commons[COMMON_ENTRIES_MAX];
  size_t common_count;
};

static uint8_t take_byte(struct cursor *cursor) {
  const uint8_t *byte = cursor_take(cursor, 1, 1);
  return byte ? *byte : 0;
}

/* LEB128, of no more bytes than both libraries read alike. */
static uint64_t take_number(struct cursor *cursor) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 70; shift += 7) {
    uint8_t byte = take_byte(cursor);
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80)
      return value;
  }
  cursor->overrun = true;
  return 0;
}

/* Straight-line arithmetic on registers and memory: no jumps, calls or division. */
static bool screen_expression(struct cursor *outer) {
  static const uint8_t plain[] = {DW_OP_deref, DW_OP_dup, DW_OP_drop, DW_OP_and, DW_OP_minus,
                                  DW_OP_mul,   DW_OP_or,  DW_OP_plus, DW_OP_shl, DW_OP_shr,
                                  DW_OP_ge,    DW_OP_gt,  DW_OP_le,   DW_OP_lt};
  uint64_t size = take_number(outer);
  struct cursor cursor = cursor_over(cursor_take(outer, size, 1), size);
  if (outer->overrun || size > EXPRESSION_MAX_BYTES)
    return false;
  while (cursor.left && !cursor.overrun) {
    uint8_t op = take_byte(&cursor);
    if (op >= DW_OP_const1u && op <= DW_OP_const8s)
      cursor_take(&cursor, 1U << (op - DW_OP_const1u) / 2, 1);
    else if (op == DW_OP_constu || op == DW_OP_consts || op == DW_OP_plus_uconst ||
             (op >= DW_OP_breg0 && op <= DW_OP_breg31) ||
             (op == DW_OP_bregx && take_number(&cursor) <= REGISTER_NUMBER_MAX))
      take_number(&cursor);
    else if ((op < DW_OP_lit0 || op > DW_OP_lit31) && !memchr(plain, op, sizeof plain))
      return false;
  }
  return !cursor.overrun;
}

/* DWARF 5, 6.4.2: a register, a number, an expression, or so many bytes. NULL is refused. */
static const char *operands_of(uint8_t op) {
  static const char *const operands[DW_CFA_advance_loc] = {
      [DW_CFA_nop] = "",
      [DW_CFA_advance_loc1] = "1",
      [DW_CFA_advance_loc2] = "2",
      [DW_CFA_advance_loc4] = "4",
      [DW_CFA_offset_extended] = "rn",
      [DW_CFA_restore_extended] = "r",
      [DW_CFA_undefined] = "r",
      [DW_CFA_same_value] = "r",
      [DW_CFA_register] = "rr",
      [DW_CFA_remember_state] = "",
      [DW_CFA_restore_state] = "",
      [DW_CFA_def_cfa] = "rn",
      [DW_CFA_def_cfa_register] = "r",
      [DW_CFA_def_cfa_offset] = "n",
      [DW_CFA_def_cfa_expression] = "e",
      [DW_CFA_expression] = "re",
      [DW_CFA_offset_extended_sf] = "rn",
      [DW_CFA_def_cfa_sf] = "rn",
      [DW_CFA_def_cfa_offset_sf] = "n",
      [DW_CFA_val_offset] = "rn",
      [DW_CFA_val_offset_sf] = "rn",
      [DW_CFA_val_expression] = "re",
      [DW_CFA_GNU_args_size] = "n",
      [DW_CFA_AARCH64_negate_ra_state] = NATIVE_MACHINE == EM_AARCH64 ? "" : NULL,
  };
  if (op < DW_CFA_advance_loc)
    return operands[op];
  return (op & DW_CFA_restore) == DW_CFA_offset ? "n" : "";
}

static bool screen_operand(struct cursor *cursor, char kind) {
  switch (kind) {
  case 'r':
    return take_number(cursor) <= REGISTER_NUMBER_MAX;
  case 'n':
    take_number(cursor);
    return true;
  case 'e':
    return screen_expression(cursor);
  default:
    return cursor_take(cursor, (size_t)(kind - '0'), 1);
  }
}

static bool screen_instructions(struct cursor cursor, bool common) {
  int depth = 0, remembered = 0;
  if (cursor.left > ENTRY_MAX_BYTES)
    return false;
  while (cursor.left && !cursor.overrun) {
    uint8_t op = take_byte(&cursor);
    const char *operands = operands_of(op);
    remembered += op == DW_CFA_remember_state;
    depth += (op == DW_CFA_remember_state) - (op == DW_CFA_restore_state);
    if (!operands || depth < 0 || depth > STATE_DEPTH_MAX || remembered > REMEMBERED_STATES_MAX)
      return false;
    /* A CIE is the state that these go back to. */
    if (common && (depth || op >= DW_CFA_restore || op == DW_CFA_restore_extended))
      return false;
    for (; *operands; operands++)
      if (!screen_operand(&cursor, *operands))
        return false;
  }
  return !cursor.overrun;
}

/* 0 for an encoding that is refused. */
static size_t pointer_size(uint8_t encoding) {
  uint8_t base = encoding & 0x70, format = encoding & 0x07;
  if (base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel)
    return 0;
  return format == DW_EH_PE_udata4 ? 4 : format == DW_EH_PE_udata8 || !(encoding & 0x0f) ? 8 : 0;
}

/* The Linux Standard Base, "Exception Frames", gives the letters. */
static bool screen_common(const Dwarf_CIE *cie, uint8_t *ret_encoding) {
  const char *letter = cie->augmentation;
  if (*letter++ != 'z' || cie->return_address_register != REGISTER_RETURN)
    return false;
  struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
  if (*letter == 'P') {
    size_t size = pointer_size(take_byte(&data));
    if (!size || !cursor_take(&data, size, 1))
      return false;
    letter++;
  }
  if (*letter == 'L') {
    uint8_t encoding = take_byte(&data);
    if (encoding != DW_EH_PE_omit && !pointer_size(encoding))
      return false;
    letter++;
  }
  *ret_encoding = take_byte(&data);
  if (*letter++ != 'R' || strspn(letter, "SBG") != strnlen(letter, 4) || data.overrun ||
      data.left || !pointer_size(*ret_encoding) || (*ret_encoding & DW_EH_PE_indirect))
    return false;
  size_t size = (size_t)(cie->initial_instructions_end - cie->initial_instructions);
  return screen_instructions(cursor_over(cie->initial_instructions, size), true);
}

static uint64_t take_pointer(struct cursor *cursor, uint8_t encoding) {
  if (pointer_size(encoding) == 8)
    return cursor_u64(cursor);
  uint32_t value = cursor_u32(cursor);
  return encoding & DW_EH_PE_signed ? (uint64_t)(int32_t)value : value;
}

static bool screen_function(const struct screen *screen, const Dwarf_FDE *fde,
                            struct screened_entry *ret) {
  size_t index = screen->common_count;
  while (index && screen->commons[index - 1].offset != fde->CIE_pointer)
    index--;
  if (!index)
    return false;
  uint8_t encoding = screen->commons[index - 1].address_encoding;
  struct cursor cursor = cursor_over(fde->start, (size_t)(fde->end - fde->start));
  uint64_t start = take_pointer(&cursor, encoding);
  ret->code_offset =
      (int64_t)(encoding & DW_EH_PE_pcrel ? start + (uint64_t)(fde->start - screen->section)
                                          : start - screen->address);
  ret->code_size = take_pointer(&cursor, encoding);
  cursor_take(&cursor, take_number(&cursor), 1);
  return screen_instructions(cursor, false);
}

long frame_screen(const void *section, size_t size, uint64_t address, screened_handler *handle,
                  void *context) {
  static const unsigned char identity[EI_NIDENT] = {
      [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB};
  Elf_Data data = {.d_buf = (void *)section, .d_size = size};
  struct screen screen = {.section = section, .address = address};
  long refused = 0;
  for (Dwarf_Off offset = 0, next; offset < size; offset = next) {
    Dwarf_CFI_Entry entry;
    next = offset;
    int result = dwarf_next_cfi(identity, &data, true, offset, &next, &entry);
    if (result > 0 || next <= offset)
      return refused + (result <= 0);
    /* The libraries disagree about entries in the 64-bit format, which no linker writes. */
    bool readable = result == 0 && memcmp(screen.section + offset, "\xff\xff\xff\xff", 4) != 0;
    struct common_entry common = {.offset = offset};
    struct screened_entry function = {.entry_offset = (uint32_t)offset};
    if (readable && dwarf_cfi_cie_p(&entry) && screen.common_count < COMMON_ENTRIES_MAX &&
        screen_common(&entry.cie, &common.address_encoding))
      screen.commons[screen.common_count++] = common;
    else if (!readable || dwarf_cfi_cie_p(&entry) ||
             !screen_function(&screen, &entry.fde, &function))
      refused++;
    else if ((result = handle(&function, context)) < 0)
      return result;
  }
  return refused;
}
