/* Our copy of a file's .eh_frame, with an index of the entries that passed the screen. libdw and
 * libunwind both search that index, so neither meets any other entry. */
#pragma once

#include "stacks/elf_file.h"

#include <elfutils/libdw.h>

/* An entry of .eh_frame_hdr's search table: two offsets from the start of that header. */
struct index_entry {
  int32_t code, entry;
};

/* The copy, at the addresses that the file gives it. */
struct unwind_view {
  const uint8_t *bytes;
  uint64_t address;
  size_t size;
  uint64_t header_address, index_address;
  size_t index_count;
};

struct unwind_table;

/* -ENOENT when the file has none for this architecture. */
int unwind_table_create(const struct elf_file *file, size_t max_bytes, struct unwind_table **ret);
/* These two accept NULL. */
void unwind_table_destroy(struct unwind_table *table);
size_t unwind_table_bytes(const struct unwind_table *table);

size_t unwind_table_refused(const struct unwind_table *table);
const struct unwind_view *unwind_table_view(const struct unwind_table *table);
/* The row for `address`, which the caller frees, and the start of its function; or NULL. */
Dwarf_Frame *unwind_table_find(struct unwind_table *table, uint64_t address,
                               uint64_t *ret_function);
