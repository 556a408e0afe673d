#include "symbolizer/go_rows.h"

#include "base/cursor.h"
#include "base/util.h"

#define WORD 8
#define FRAME_SIZE_MAX (INT32_MAX - WORD)
/* Bits of a rule's masks. */
enum { SAVED_RETURN = 1, SAVED_FRAME_POINTER = 2 };
/* A Go function preserves no other register. */
#define SAVED_OTHERS (((1U << SAVED_REGISTER_COUNT) - 1) & ~(SAVED_RETURN | SAVED_FRAME_POINTER))

enum role {
  ROLE_PLAIN,
  ROLE_OUTERMOST,
  ROLE_INJECTED, /* the runtime fakes a call to it from wherever a signal arrived */
  ROLE_SIGNAL_HANDLER,
  ROLE_SIGNAL_RETURN,
  ROLE_SWITCH_MARK,       /* stands on a goroutine's stack for the function that left it */
  ROLE_SWITCH_AND_RETURN, /* keeps the frame pointer while it is on the system stack */
  ROLE_WRITES_SP,
};

struct painter {
  const struct go_table *table;
  struct page *page;
  struct go_function function;
  enum role role;
  uint64_t frame_pointer_set_at; /* 0 if the function never sets it */
};

/* The numbers that the runtime has for these change with every version; their names do not. */
static enum role role_of(const struct go_table *table, const struct go_function *function) {
  static const struct {
    const char *name;
    enum role role;
  } special[] = {
      /* The scheduler runs on behalf of no goroutine. */
      {"runtime.mcall", ROLE_OUTERMOST},
      /* It builds a frame on the goroutine's stack that leads to the Go caller of the C code. */
      {"runtime.cgocallback", ROLE_PLAIN},
      {"runtime.systemstack", ROLE_SWITCH_AND_RETURN},
      {"runtime.asmcgocall", ROLE_SWITCH_AND_RETURN},
      {"runtime.systemstack_switch", ROLE_SWITCH_MARK},
      {"runtime.asyncPreempt", ROLE_INJECTED},
      {"runtime.sigpanic", ROLE_INJECTED},
      {"runtime.debugCallV2", ROLE_INJECTED},
      {"runtime.sigtramp", ROLE_SIGNAL_HANDLER},
      {"runtime.sigreturn", ROLE_SIGNAL_RETURN},
      {"runtime.sigreturn__sigaction", ROLE_SIGNAL_RETURN},
  };
  char name[SYMBOL_NAME_MAX];
  bool named = go_table_name(table, function->name, name);
  for (size_t i = 0; named && i < ARRAY_LENGTH(special); i++)
    if (strcmp(name, special[i].name) == 0)
      return special[i].role;
  if (function->flags & GO_FLAG_TOP_FRAME)
    return ROLE_OUTERMOST;
  return function->flags & GO_FLAG_WRITES_SP ? ROLE_WRITES_SP : ROLE_PLAIN;
}

static void paint_kind(const struct painter *painter, uint64_t start, uint64_t end,
                       enum rule_kind kind) {
  page_paint(painter->page, start, end, &(struct rule){.kind = kind});
}

static struct rule rule_for_frame(int32_t frame_size) {
  struct rule rule = rule_at_entry();
  rule.cfa_offset += frame_size;
  rule.unknown = SAVED_OTHERS;
  return rule;
}

#ifdef __x86_64__

static bool take_code(struct cursor *code, const char *expected) {
  struct cursor rest = *code;
  const void *bytes = cursor_take(&rest, strlen(expected), 1);
  if (!bytes || memcmp(bytes, expected, strlen(expected)) != 0)
    return false;
  *code = rest;
  return true;
}

/* An instruction between %rbp and offset(%rsp), with an offset of 1, 4 or 0 bytes. */
static bool take_frame_slot_code(struct cursor *code, const char *opcode) {
  if (!take_code(code, opcode))
    return false;
  if (take_code(code, "\x6c\x24"))
    return cursor_take(code, 1, 1);
  if (take_code(code, "\xac\x24"))
    return cursor_take(code, 4, 1);
  return take_code(code, "\x2c\x24");
}

/* The table does not say which functions set the frame pointer. Those that do, do so right after
 * the stack pointer first moves: with `mov %rsp,%rbp` after a push, or with a store and a `lea`. */
static uint64_t find_frame_pointer_set(const struct painter *painter) {
  struct go_run run;
  go_run_init(&run, painter->table, &painter->function, painter->function.frame_sizes);
  for (int runs = 0; runs < 2; runs++)
    if (!go_run_next(&run, painter->table))
      return 0;
  uint8_t bytes[16];
  elf_file_read_at(painter->table->file, run.start, sizeof bytes, bytes);
  struct cursor code = cursor_over(bytes, sizeof bytes);
  bool sets = take_code(&code, "\x48\x89\xe5") ||
              (take_frame_slot_code(&code, "\x48\x89") && take_frame_slot_code(&code, "\x48\x8d"));
  return sets ? run.start + sizeof bytes - code.left : 0;
}

/* Before Go 1.21 the frame pointer is restored first, and `add $size,%rsp; ret` follows. */
static uint64_t frame_pointer_restored_at(const struct painter *painter, const struct go_run *run) {
  uint8_t code[5];
  elf_file_read_at(painter->table->file, run->end - 4, sizeof code, code);
  return memcmp(code, "\x48\x83\xc4", 3) == 0 && code[4] == 0xc3 ? run->end - 4 : run->end;
}

static bool switches_stacks(enum role role) {
  return role == ROLE_SWITCH_AND_RETURN || role == ROLE_WRITES_SP;
}

static void paint_run(const struct painter *painter, const struct go_run *run) {
  struct rule rule = rule_for_frame(run->value);
  uint8_t injected = painter->role == ROLE_INJECTED ? RULE_INTERRUPTS_CALLER : 0;
  rule.flags = injected | RULE_KEEPS_CALLERS_RECORD;
  page_paint(painter->page, run->start, run->end, &rule);
  if (!run->value || !painter->frame_pointer_set_at)
    return;
  uint64_t end = run->end;
  if (switches_stacks(painter->role)) {
    rule = (struct rule){.kind = RULE_FRAME_POINTER};
    end = frame_pointer_restored_at(painter, run);
  } else {
    rule.in_slot |= SAVED_FRAME_POINTER;
    rule.slots[1] = -2;
  }
  rule.flags = injected | RULE_HAS_FRAME_RECORD;
  page_paint(painter->page, LARGER(run->start, painter->frame_pointer_set_at), end, &rule);
}

/* Paints a function whose frame sizes do not apply, and returns whether it was one. */
static bool paint_special(struct painter *painter) {
  const struct go_function *function = &painter->function;
  painter->frame_pointer_set_at = find_frame_pointer_set(painter);
  if (painter->role == ROLE_SIGNAL_RETURN) {
    /* A handler returns to its first byte, so the byte before is the one that is looked up. */
    paint_kind(painter, function->start - 1, function->end, RULE_SIGNAL);
    return true;
  }
  /* Before Go 1.21 the mark is its first byte, so the byte before is the one that is looked up. */
  if (painter->role == ROLE_SWITCH_MARK) {
    struct rule rule = rule_for_frame(0);
    rule.flags = RULE_KEEPS_CALLERS_RECORD;
    page_paint(painter->page, function->start - 1, function->start, &rule);
  }
  if (!switches_stacks(painter->role) || painter->frame_pointer_set_at)
    return false;
  if (painter->role == ROLE_SWITCH_AND_RETURN) {
    struct rule rule = {.kind = RULE_UNKNOWN, .flags = RULE_KEEPS_CALLERS_RECORD};
    page_paint(painter->page, function->start, function->end, &rule);
  }
  return true;
}

#else

/* The return address lies at the bottom of the frame, and the frame pointer below that. */
static void paint_run(const struct painter *painter, const struct go_run *run) {
  struct rule rule = rule_for_frame(run->value);
  if (run->value / WORD > INT16_MAX)
    return;
  if (run->value) {
    rule.in_slot = SAVED_RETURN;
    rule.slots[0] = (int16_t)(-run->value / WORD);
    rule.unknown |= SAVED_FRAME_POINTER;
  }
  page_paint(painter->page, run->start, run->end, &rule);
}

static bool paint_special(struct painter *painter) {
  return painter->role != ROLE_PLAIN;
}

#endif

static void paint_function(struct painter *painter) {
  const struct go_function *function = &painter->function;
  painter->role = role_of(painter->table, function);
  bool outermost = painter->role == ROLE_OUTERMOST;
  paint_kind(painter, function->start, function->end, outermost ? RULE_OUTERMOST : RULE_UNKNOWN);
  if (outermost || paint_special(painter))
    return;
  struct go_run run;
  go_run_init(&run, painter->table, function, function->frame_sizes);
  while (go_run_next(&run, painter->table) && run.start < painter->page->end)
    if (run.value >= 0 && run.value <= FRAME_SIZE_MAX)
      paint_run(painter, &run);
}

void go_rows_paint(const struct go_table *table, struct page *page) {
  struct painter painter = {.table = table, .page = page};
  /* A function that starts right after the page may paint its last byte. */
  for (size_t i = go_table_search(table, page->start);
       go_table_function(table, i, &painter.function) && painter.function.start <= page->end; i++)
    paint_function(&painter);
}
