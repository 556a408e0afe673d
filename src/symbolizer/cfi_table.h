/* A file's call frame information (CFI): its .eh_frame or its .debug_frame. A table is a list of
 * FDEs, one for each function, each of which builds on a shared CIE (DWARF 5, 6.4.1). Only an index
 * of the functions stays in memory; an entry is read from the file when its rows are wanted. */
#pragma once

#include "base/cursor.h"
#include "symbolizer/elf_file.h"

#define CIE_INSTRUCTIONS_MAX_BYTES 128
#define FDE_MAX_BYTES (256 << 10)

enum cfi_section { CFI_EH_FRAME, CFI_DEBUG_FRAME, CFI_SECTION_COUNT };

struct cie {
  uint64_t code_alignment, data_alignment;
  uint8_t address_encoding;
  bool has_augmentation_data, is_signal_frame;
  uint8_t instructions[CIE_INSTRUCTIONS_MAX_BYTES];
  size_t instructions_size;
};

/* What it points to lasts until the table is next read. */
struct fde {
  const struct cie *cie;
  uint64_t start, size; /* of the function */
  struct cursor instructions;
};

struct cfi_table;

/* `file` outlives it. -ENOENT when the file has no such table for this architecture. */
int cfi_table_create(const struct elf_file *file, enum cfi_section section, size_t max_bytes,
                     struct cfi_table **ret);
/* These two accept NULL. */
void cfi_table_destroy(struct cfi_table *table);
size_t cfi_table_bytes(const struct cfi_table *table);
/* Whether entries were left out of the index. */
bool cfi_table_is_damaged(const struct cfi_table *table);

/* Functions are numbered in the order of their addresses. This is the last to start at or before
 * `address`, or else the first. */
size_t cfi_table_search(const struct cfi_table *table, uint64_t address);
/* False past the last function. */
bool cfi_table_range(const struct cfi_table *table, size_t number, uint64_t *ret_start,
                     uint64_t *ret_end);
int cfi_table_read(struct cfi_table *table, size_t number, struct fde *ret);
