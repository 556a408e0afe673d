/* An open ELF file and its tables, each indexed when it is first needed. */
#pragma once

#include "symbolizer/bolt_functions.h"
#include "symbolizer/cfi_table.h"
#include "symbolizer/dwarf_file.h"
#include "symbolizer/elf_symbols.h"
#include "symbolizer/go_table.h"

/* All zero, with `file` open and `max_bytes` set, is ready. It must not move. */
struct elf_tables {
  struct elf_file file;
  size_t max_bytes; /* of one table's index */
  bool damaged;

  bool has_symbols, has_cfi, has_go;
  struct elf_symbols symbols;
  struct cfi_table *cfi[CFI_SECTION_COUNT];
  struct go_table go;
  struct dwarf_file dwarf;
  struct bolt_functions bolt;
};

void elf_tables_deinit(struct elf_tables *tables);
size_t elf_tables_bytes(const struct elf_tables *tables);

void elf_tables_describe(const struct elf_tables *tables, struct file_description *ret);
int elf_tables_checksum(const struct elf_tables *tables, uint32_t *ret);

const struct elf_symbols *elf_tables_symbols(struct elf_tables *tables);
/* Empty unless the file holds Go. */
const struct go_table *elf_tables_go(struct elf_tables *tables);
struct dwarf_file *elf_tables_dwarf(struct elf_tables *tables);

/* A program or library, and its separate debug file, which may be NULL. */
struct elf_pair {
  struct elf_tables *code, *debug;
};

/* As elf_symbols_find, from whichever of the two has the better table. */
const struct symbol *elf_pair_symbol(struct elf_pair pair, uint64_t address,
                                     char ret_name[SYMBOL_NAME_MAX]);

#define ELF_PAIR_CFI_TABLES 3

/* The unwind tables, any of which may be NULL. A later one overrules an earlier one. */
void elf_pair_cfi(struct elf_pair pair, struct cfi_table *ret[ELF_PAIR_CFI_TABLES]);
