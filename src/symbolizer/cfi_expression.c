#include "symbolizer/cfi_expression.h"

#include "base/util.h"
#include "symbolizer/answer.h"

#include <errno.h>
#include <libunwind.h>

/* Exported for remote unwinders, but declared in no installed header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
extern int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                               unw_proc_info_t *ret, int need_unwind_info, void *context);

#define WORD 8
/* libunwind sees a table of this one function at TABLE_AT, and the code from CODE_AT. */
#define TABLE_AT UINT64_C(0x10000)
#define CODE_AT UINT64_C(0x1000000)
#define STACK_READS_MAX 32
/* It reads an expression a byte at a time, so this also ends one that loops. */
#define TABLE_READS_MAX (4 * FDE_MAX_BYTES)

struct probe {
  struct answer table;
  uint64_t pc;
  uint64_t stack_reads[STACK_READS_MAX]; /* their addresses */
  size_t stack_read_count;
  long table_reads_left;
};

static unw_addr_space_t address_space;

/* Values 0 to REGISTER_COUNT - 1 are the registers', and the rest those of the stack's words. They
 * fit a signed return address, and no sum of one and eight times another is near a third. */
static uint64_t made_up(size_t number) {
  uint64_t mixed = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
  mixed = (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
  return (mixed >> 20 | UINT64_C(1) << 44) & ~UINT64_C(0xfff);
}

static bool is_near(uint64_t value, uint64_t base) {
  return value - base + MIB < 2 * MIB;
}

static void add_u32(struct answer *table, uint64_t value) {
  answer_add(table, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static void add_leb128(struct answer *table, uint64_t value) {
  uint8_t bytes[] = {(value & 0x7f) | 0x80, value >> 7 & 0x7f};
  answer_add(table, bytes, sizeof bytes);
}

static void end_entry(struct answer *table, size_t start) {
  uint32_t length = (uint32_t)(table->size - start - sizeof length);
  answer_replace(table, start, &length, sizeof length);
}

/* A search table of one entry, a CIE and the FDE, in the plainest form that .eh_frame has. */
static int write_table(const struct fde *fde, uint64_t code_start, struct answer *table) {
  add_u32(table, code_start - TABLE_AT);
  add_u32(table, 0);
  size_t cie_at = table->size;
  add_u32(table, 0);
  add_u32(table, 0);
  answer_add(table, "\1", 2); /* the version, and no augmentation */
  add_leb128(table, fde->cie->code_alignment);
  add_leb128(table, fde->cie->data_alignment);
  answer_add(table, &(uint8_t){REGISTER_RETURN}, 1);
  answer_add(table, fde->cie->instructions, fde->cie->instructions_size);
  end_entry(table, cie_at);
  uint32_t fde_at = (uint32_t)table->size;
  answer_replace(table, sizeof(uint32_t), &fde_at, sizeof fde_at);
  add_u32(table, 0);
  add_u32(table, table->size - cie_at);
  answer_add(table, (uint64_t[]){code_start, fde->size}, 2 * sizeof(uint64_t));
  answer_add(table, fde->instructions.at, fde->instructions.left);
  end_entry(table, fde_at);
  answer_add(table, (uint64_t[2]){0}, 2 * sizeof(uint64_t)); /* it reads whole words */
  return table->error;
}

static int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *ret,
                          int need_unwind_info, void *context) {
  unw_dyn_info_t table = {
      .end_ip = UINT64_MAX,
      .format = UNW_INFO_FORMAT_REMOTE_TABLE,
      .u.rti = {.segbase = TABLE_AT, .table_data = TABLE_AT, .table_len = 1},
  };
  int result = search_unwind_table(space, ip, &table, ret, need_unwind_info, context);
  /* With UNW_ENOINFO, libunwind would go on to guess. */
  return result == -UNW_ENOINFO ? -UNW_EINVAL : result;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *context) {
  (void)space;
  struct probe *probe = context;
  if (write || probe->table_reads_left-- <= 0)
    return -UNW_EINVAL;
  if (address - TABLE_AT <= probe->table.size - sizeof *value) {
    memcpy(value, probe->table.bytes + (address - TABLE_AT), sizeof *value);
    return 0;
  }
  /* On aarch64 a step begins by looking at the code, for a signal's trampoline. */
  if (is_near(address, probe->pc)) {
    *value = 0;
    return 0;
  }
  size_t number = 0;
  while (number < probe->stack_read_count && probe->stack_reads[number] != address)
    number++;
  if (number == STACK_READS_MAX)
    return -UNW_EINVAL;
  if (number == probe->stack_read_count)
    probe->stack_reads[probe->stack_read_count++] = address;
  *value = made_up(REGISTER_COUNT + number);
  return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *context) {
  (void)space;
  const struct probe *probe = context;
  if (write || number < 0 || number >= REGISTER_COUNT)
    return -UNW_EBADREG;
  *value = number == REGISTER_PC ? probe->pc : made_up((size_t)number);
  return 0;
}

static int access_float_register(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value,
                                 int write, void *context) {
  (void)space, (void)number, (void)value, (void)write, (void)context;
  return -UNW_EBADREG;
}

static int find_dynamic_tables(unw_addr_space_t space, unw_word_t *ret, void *context) {
  (void)space, (void)ret, (void)context;
  return -UNW_ENOINFO;
}

static void release_procedure(unw_addr_space_t space, unw_proc_info_t *procedure, void *context) {
  (void)space, (void)procedure, (void)context;
}

/* The register that `value` is a small offset from, or NO_REGISTER. */
static uint8_t register_near(uint64_t value) {
  for (unsigned number = 0; number < REGISTER_COUNT; number++)
    if (is_near(value, made_up(number)))
      return (uint8_t)number;
  return NO_REGISTER;
}

/* The same for a word of the stack. Gives its address, and what was added to it. */
static bool word_near(const struct probe *probe, uint64_t value, uint64_t *ret_address,
                      int32_t *ret_offset) {
  for (size_t number = 0; number < probe->stack_read_count; number++) {
    if (is_near(value, made_up(REGISTER_COUNT + number))) {
      *ret_address = probe->stack_reads[number];
      *ret_offset = (int32_t)(value - made_up(REGISTER_COUNT + number));
      return true;
    }
  }
  return false;
}

static bool explain_cfa(const struct probe *probe, uint64_t cfa, struct rule *rule) {
  rule->cfa_register = register_near(cfa);
  if (rule->cfa_register != NO_REGISTER) {
    rule->kind = RULE_OFFSETS;
    rule->cfa_offset = (int32_t)(cfa - made_up(rule->cfa_register));
    return true;
  }
  uint64_t address;
  if (!word_near(probe, cfa, &address, &rule->cfa_offset))
    return false;
  rule->kind = RULE_INDIRECT;
  /* OpenSSL keeps the pointer above an array, whose length is in another register. */
  for (unsigned index = 0; index <= REGISTER_COUNT; index++) {
    bool indexed = index < REGISTER_COUNT;
    uint64_t base = indexed ? address - WORD * made_up(index) : address;
    rule->index_register = indexed ? (uint8_t)index : NO_REGISTER;
    rule->cfa_register = register_near(base);
    if (rule->cfa_register != NO_REGISTER) {
      rule->pointer_offset = (int32_t)(base - made_up(rule->cfa_register));
      return true;
    }
  }
  return false;
}

/* Returns whether `value` came from a slot that a rule can name. */
static bool explain_slot(const struct probe *probe, uint64_t cfa, size_t i, uint64_t value,
                         struct rule *rule) {
  uint64_t address, base = cfa;
  int32_t added;
  if (!word_near(probe, value, &address, &added) || added)
    return false;
  uint8_t number = is_near(address, cfa) ? NO_REGISTER : register_near(address);
  if (number != NO_REGISTER && (!rule->from_slot_register || rule->slot_register == number))
    base = made_up(number);
  int64_t offset = (int64_t)(address - base);
  if ((int64_t)(int16_t)(offset / WORD) * WORD != offset)
    return false;
  if (base != cfa) {
    rule->slot_register = number;
    rule->from_slot_register |= 1U << i;
  }
  rule->in_slot |= 1U << i;
  rule->slots[i] = (int16_t)(offset / WORD);
  return true;
}

static bool explain_step(const struct probe *probe, unw_cursor_t *cursor, struct rule *rule) {
  unw_word_t cfa, value;
  if (unw_get_reg(cursor, UNW_REG_SP, &cfa) != 0 || !explain_cfa(probe, cfa, rule) ||
      unw_get_reg(cursor, UNW_REG_IP, &value) != 0)
    return false;
  if (!explain_slot(probe, cfa, 0, value, rule)) {
    rule->return_register = register_near(value);
    if (rule->return_register == NO_REGISTER || value != made_up(rule->return_register))
      return false;
  }
  for (size_t i = 1; i < SAVED_REGISTER_COUNT; i++) {
    uint8_t number = rule_saved_registers[i];
    if (unw_get_reg(cursor, number, &value) != 0 ||
        (value != made_up(number) && !explain_slot(probe, cfa, i, value, rule)))
      rule->unknown |= 1U << i;
  }
  return true;
}

int cfi_expression_rule(const struct fde *fde, uint64_t address, struct rule *ret) {
  /* The code keeps its alignment, which the PLT's expression depends on. */
  uint64_t code_start = CODE_AT + fde->start % ROWS_PAGE_BYTES;
  struct probe probe = {.pc = code_start + (address - fde->start),
                        .table_reads_left = TABLE_READS_MAX};
  unw_cursor_t cursor;
  int error = write_table(fde, code_start, &probe.table);
  if (error == 0 && (unw_init_remote(&cursor, address_space, &probe) != 0 || unw_step(&cursor) < 0))
    error = -EBADMSG;
  *ret = (struct rule){.return_register = REGISTER_RETURN};
  if (error < 0 || !explain_step(&probe, &cursor, ret))
    *ret = (struct rule){.kind = RULE_UNKNOWN};
  answer_deinit(&probe.table);
  return error;
}

/* libunwind's cache stays off: its key is the bare address, which all functions share here. */
int cfi_expression_init(void) {
  unw_accessors_t accessors = {
      .find_proc_info = find_procedure,
      .put_unwind_info = release_procedure,
      .get_dyn_info_list_addr = find_dynamic_tables,
      .access_mem = access_memory,
      .access_reg = access_register,
      .access_fpreg = access_float_register,
  };
  address_space = unw_create_addr_space(&accessors, 0);
  if (!address_space)
    return -ENOMEM;
  /* The first cursor makes libunwind set itself up. */
  unw_cursor_t cursor;
  return unw_init_remote(&cursor, address_space, &(struct probe){0}) == 0 ? 0 : -EIO;
}
