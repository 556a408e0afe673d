#include "stacks/unwinder.h"

#include "base/util.h"

#include <errno.h>
#include <libunwind.h>
#include <string.h>

/* Exported for remote unwinders, but declared in no installed header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
extern int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                               unw_proc_info_t *ret, int need_unwind_info, void *context);

struct unwinder {
  unw_addr_space_t space;
};

/* libunwind sees the file at its own addresses, moved by FILE_BASE to where no stack can be. */
#define FILE_BASE (UINT64_C(1) << 62)

struct step {
  const struct unwind_view *table;
  uint64_t address;
  struct stack_walk *walk;
  bool searching;
};

static int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *ret,
                          int need_unwind_info, void *context) {
  struct step *step = context;
  unw_dyn_info_t table = {
      .end_ip = UINT64_MAX,
      .format = UNW_INFO_FORMAT_REMOTE_TABLE,
      .u.rti = {.segbase = FILE_BASE + step->table->header_address,
                .table_data = FILE_BASE + step->table->index_address,
                .table_len =
                    step->table->index_count * sizeof(struct index_entry) / sizeof(unw_word_t)},
  };
  step->searching = true;
  int result = search_unwind_table(space, ip, &table, ret, need_unwind_info, context);
  step->searching = false;
  /* With UNW_ENOINFO, libunwind would go on to guess. */
  return result == -UNW_ENOINFO ? -UNW_EINVAL : result;
}

/* libunwind reads whole aligned words, which may stick out of either end of the table. */
static bool read_table(const struct unwind_view *table, uint64_t address, uint64_t *ret) {
  uint64_t offset = address - FILE_BASE - table->address;
  if (offset < table->size && table->size - offset >= sizeof *ret) {
    memcpy(ret, table->bytes + offset, sizeof *ret);
    return true;
  }
  bool inside = false;
  *ret = 0;
  for (unsigned i = 0; i < sizeof *ret; i++) {
    if (offset + i < table->size) {
      *ret |= (uint64_t)table->bytes[offset + i] << 8 * i;
      inside = true;
    }
  }
  return inside;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *context) {
  (void)space;
  struct step *step = context;
  if (write || step->walk->table_reads_left-- <= 0)
    return -UNW_EINVAL;
  if (read_table(step->table, address, value) || stack_walk_read(step->walk, address, value))
    return 0;
  /* The search also fetches a C++ personality routine, which only throwing needs, and on aarch64
   * a step begins by looking at the code, to see whether it is a signal's trampoline. */
  *value = 0;
  return step->searching || address == FILE_BASE + step->address ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *context) {
  (void)space;
  const struct step *step = context;
  const struct registers *registers = &step->walk->registers;
  if (write || number < 0 || number >= REGISTER_COUNT || !(registers->known & REGISTER_BIT(number)))
    return -UNW_EBADREG;
  *value = number == REGISTER_PC ? FILE_BASE + step->address : registers->values[number];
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

/* libunwind's cache stays off: its key is the bare address, which files share. */
int unwinder_create(struct unwinder **ret) {
  unw_accessors_t accessors = {
      .find_proc_info = find_procedure,
      .put_unwind_info = release_procedure,
      .get_dyn_info_list_addr = find_dynamic_tables,
      .access_mem = access_memory,
      .access_reg = access_register,
      .access_fpreg = access_float_register,
  };
  struct unwinder *unwinder = malloc(sizeof *unwinder);
  if (!unwinder || !(unwinder->space = unw_create_addr_space(&accessors, 0))) {
    free(unwinder);
    return -ENOMEM;
  }
  *ret = unwinder;
  return 0;
}

void unwinder_destroy(struct unwinder *unwinder) {
  if (unwinder)
    unw_destroy_addr_space(unwinder->space);
  free(unwinder);
}

/* A register whose slot lies below the copy has been popped, and keeps its value. */
static void take_registers(unw_cursor_t *cursor, struct stack_walk *walk) {
  struct registers caller = walk->registers;
  for (int number = 0; number < REGISTER_COUNT; number++) {
    unw_word_t value;
    unw_save_loc_t place;
    if (number == REGISTER_SP || number == REGISTER_PC)
      continue;
    if (unw_get_reg(cursor, number, &value) == 0) {
      caller.values[number] = value;
      caller.known |= REGISTER_BIT(number);
    } else if (unw_get_save_loc(cursor, number, &place) != 0 || place.type != UNW_SLT_MEMORY ||
               place.u.addr >= walk->stack_address) {
      caller.known &= ~REGISTER_BIT(number);
    }
  }
  walk->registers = caller;
}

enum step_result unwinder_step(struct unwinder *unwinder, const struct unwind_view *table,
                               uint64_t address, bool signal_frame, struct stack_walk *walk) {
  struct step step = {.table = table, .address = address, .walk = walk};
  unw_cursor_t cursor;
  unw_word_t pc, sp;
  if (unw_init_remote(&cursor, unwinder->space, &step) != 0 || unw_step(&cursor) <= 0 ||
      unw_get_reg(&cursor, UNW_REG_IP, &pc) != 0 || unw_get_reg(&cursor, UNW_REG_SP, &sp) != 0)
    return STEP_LOST;
  take_registers(&cursor, walk);
  if (!signal_frame)
    return stack_walk_return(walk, pc, sp);
  /* The handler may have run on another stack, so the stack pointer can move either way. */
  walk->registers.values[REGISTER_PC] = pc;
  walk->registers.values[REGISTER_SP] = sp;
  walk->interrupted = true;
  walk->by_frame_pointer = false;
  return STEP_CALLER;
}
