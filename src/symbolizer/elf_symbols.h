/* An ELF file's function names: its .symtab, or else its .dynsym and .gnu_debugdata. Of a large
 * table only the addresses stay in memory, and a name is read from the file when it is asked for.
 */
#pragma once

#include "symbolizer/elf_file.h"
#include "symbolizer/symbols.h"

/* All zero is empty. */
struct elf_symbols {
  struct symbols table;
  GElf_Shdr strings; /* of `table` */
  struct symbols mini_debug_info;
};

/* On an error it holds what a lesser source gave. */
int elf_symbols_load(struct elf_symbols *symbols, const struct elf_file *file, size_t max_bytes);
void elf_symbols_deinit(struct elf_symbols *symbols);
size_t elf_symbols_bytes(const struct elf_symbols *symbols);

/* As symbols_find. Where there is one, `ret_name`, unless NULL, gets its mangled name. */
const struct symbol *elf_symbols_find(const struct elf_symbols *symbols,
                                      const struct elf_file *file, uint64_t address,
                                      char ret_name[SYMBOL_NAME_MAX]);

typedef void elf_symbol_handler(const GElf_Sym *symbol, char *name, void *context);

/* `type` is SHT_SYMTAB or SHT_DYNSYM. -ENOENT when the file has no such table. */
int elf_symbols_find_table(const struct elf_file *file, uint32_t type, GElf_Shdr *ret_table,
                           GElf_Shdr *ret_strings);
/* Hands on each symbol that is defined, in order. `names` has room for the strings. */
int elf_symbols_read_table(const struct elf_file *file, const GElf_Shdr *table,
                           const GElf_Shdr *strings, char *names, elf_symbol_handler *handle,
                           void *context);

/* Looks up functions and data that the file exports. `names` holds `size` bytes of strings. */
void elf_symbols_look_up(const struct elf_file *file, const char *names, size_t size,
                         struct looked_up_symbol ret[LOOKED_UP_SYMBOLS_MAX]);
