/* The table that Go's runtime uses for its own tracebacks (.gopclntab), as Go 1.18 and later write
 * it for 64-bit machines. Stripping leaves it in place. It lists the functions by address, and
 * gives each some "pc-value tables": runs of instructions with a number each, such as the line or
 * the size of the frame. The layout is that of runtime/symtab.go and runtime/runtime2.go.
 *
 * The table can be a third of a large program, so only its list of functions is kept in memory. */
#pragma once

#include "symbolizer/elf_file.h"
#include "symbolizer/protocol.h"

/* All zero has no function. */
struct go_table {
  const struct elf_file *file;
  bool has_start_lines; /* since Go 1.20, which moved other fields for them */
  unsigned pc_quantum;  /* the unit of a run's length */
  uint64_t text;        /* functions are placed from there */
  struct go_listing *list;
  size_t count;
  uint64_t names, units, files, values, functions; /* the addresses of its parts */
  uint64_t function_data; /* holds the trees of inlined calls; 0 if it was not found */
};

enum { GO_FLAG_TOP_FRAME = 1, GO_FLAG_WRITES_SP = 2 };

struct go_function {
  uint64_t start, end;
  uint32_t name;
  uint8_t flags;
  uint32_t frame_sizes, files, lines, inlined_calls; /* pc-value tables; 0 for none */
  uint32_t unit;                                     /* where its files begin in `units` */
  uint32_t inline_tree;                              /* offset in `function_data` */
};

/* A place in a pc-value table. */
struct go_run {
  uint64_t start, end;
  int32_t value;

  uint64_t function_start, function_end, next_block;
  size_t used;
  uint8_t block[512];
};

/* A function that an address belongs to, or into which that one was inlined. */
struct go_frame {
  uint32_t name;
  uint64_t address; /* whose file and line are this frame's */
};

/* -ENOENT for a file that is not Go's, -ENOTSUP for a table of another version or a damaged one,
 * -EFBIG past `max_bytes`. The table is then empty. */
int go_table_init(struct go_table *table, const struct elf_file *file, size_t max_bytes);
void go_table_deinit(struct go_table *table);
size_t go_table_bytes(const struct go_table *table);

/* The index of the first function that ends after the address. */
size_t go_table_search(const struct go_table *table, uint64_t address);
bool go_table_function(const struct go_table *table, size_t index, struct go_function *ret);
bool go_table_name(const struct go_table *table, uint32_t name, char ret[SYMBOL_NAME_MAX]);

/* Innermost first; none outside Go's code. If they do not fit, the innermost are left out. */
size_t go_table_frames(const struct go_table *table, uint64_t address,
                       struct go_function *ret_function,
                       struct go_frame ret[FRAMES_PER_ADDRESS_MAX]);
/* 0 when unknown. */
uint32_t go_table_line(const struct go_table *table, const struct go_function *function,
                       uint64_t address, char ret_file[SYMBOL_NAME_MAX]);

/* Stands before the first run. */
void go_run_init(struct go_run *run, const struct go_table *table,
                 const struct go_function *function, uint32_t offset);
bool go_run_next(struct go_run *run, const struct go_table *table);
