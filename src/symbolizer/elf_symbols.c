#include "symbolizer/elf_symbols.h"

#include "base/util.h"

#include <errno.h>
#include <lzma.h>
#include <stdio.h>

/* xz -9 asks for this much address space, but touches no more of it than it writes. */
#define XZ_MEMORY_MAX (80 * MIB)
/* Only a table near the cap must be packed this well, and symbol tables usually do better. */
#define PACKING_RATIO_MIN 4
#define KEPT_STRINGS_MAX_BYTES (64 * KIB)
/* Names take more room than addresses, but only while the table is sorted. */
#define LOADING_BYTES_FACTOR 3
#define EXPORTED_STRINGS_MAX_BYTES (16 * MIB)

int elf_symbols_find_table(const struct elf_file *file, uint32_t type, GElf_Shdr *ret_table,
                           GElf_Shdr *ret_strings) {
  if (!elf_file_find(file, NULL, type, ret_table))
    return -ENOENT;
  if (!gelf_getshdr(elf_getscn(file->elf, ret_table->sh_link), ret_strings) ||
      !ret_strings->sh_size || ret_strings->sh_type == SHT_NOBITS ||
      (ret_strings->sh_flags & SHF_COMPRESSED))
    return -EBADMSG;
  return 0;
}

/* Not through libelf, whose copies of a large table and its strings would come on top of ours. */
int elf_symbols_read_table(const struct elf_file *file, const GElf_Shdr *table,
                           const GElf_Shdr *strings, char *names, elf_symbol_handler *handle,
                           void *context) {
  if (elf_file_read(file, strings->sh_offset, strings->sh_size, names) < 0 ||
      names[strings->sh_size - 1])
    return -EBADMSG;
  size_t total = elf_file_symbol_count(file, table);
  for (size_t first = 0; first < total; first += ELF_SYMBOL_BATCH) {
    GElf_Sym batch[ELF_SYMBOL_BATCH];
    size_t count = SMALLER(total - first, (size_t)ELF_SYMBOL_BATCH);
    int error = elf_file_read_symbols(file, table, first, count, batch);
    if (error < 0)
      return error;
    for (size_t i = 0; i < count; i++)
      if (batch[i].st_name < strings->sh_size && batch[i].st_shndx != SHN_UNDEF)
        handle(&batch[i], names + batch[i].st_name, context);
  }
  return 0;
}

static bool is_code(const GElf_Sym *symbol, const char *name) {
  int type = GELF_ST_TYPE(symbol->st_info);
  if (!name[0] || symbol->st_shndx == SHN_ABS)
    return false;
  /* Assembly often leaves out the type; "$x" and its like only mark kinds of content. */
  return type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && name[0] != '$');
}

/* "memcpy@GLIBC_2.14" is "memcpy". */
static size_t unversioned_length(const char *name) {
  size_t length = strnlen(name, SYMBOL_NAME_MAX);
  const char *version = length ? memchr(name + 1, '@', length - 1) : NULL;
  return version ? (size_t)(version - name) : length;
}

static void add_symbol(const GElf_Sym *symbol, char *name, void *symbols) {
  if (is_code(symbol, name))
    symbols_add_in_place(symbols, symbol->st_value, symbol->st_size, name,
                         unversioned_length(name));
}

/* The names lie in `symbols` at the offsets that they have in `ret_strings`. */
static int load_table(const struct elf_file *file, uint32_t type, size_t max_bytes,
                      struct symbols *symbols, GElf_Shdr *ret_strings) {
  GElf_Shdr table;
  int error = elf_symbols_find_table(file, type, &table, ret_strings);
  if (error < 0)
    return error;
  size_t count = elf_file_symbol_count(file, &table);
  if (count > max_bytes / sizeof *symbols->items)
    return -EFBIG;
  symbols->max_bytes = LOADING_BYTES_FACTOR * max_bytes;
  error = symbols_reserve(symbols, count, ret_strings->sh_size);
  if (error == 0) {
    symbols->names_size = ret_strings->sh_size;
    error = elf_symbols_read_table(file, &table, ret_strings, symbols->names, add_symbol, symbols);
  }
  if (error < 0)
    symbols_deinit(symbols);
  else
    symbols_seal(symbols);
  return error;
}

/* An xz-compressed ELF file with the symbols that .dynsym lacks. */
static int load_mini_debug_info(const struct elf_file *file, size_t max_bytes,
                                struct symbols *symbols) {
  GElf_Shdr header;
  if (!elf_file_find(file, ".gnu_debugdata", 0, &header))
    return -ENOENT;
  if (header.sh_size > max_bytes / PACKING_RATIO_MIN)
    return -EFBIG;
  CLEANUP_FREE uint8_t *packed = malloc(header.sh_size + 1);
  CLEANUP_FREE uint8_t *bytes = malloc(max_bytes);
  if (!packed || !bytes)
    return -ENOMEM;
  uint64_t memory_max = XZ_MEMORY_MAX;
  size_t read = 0, size = 0;
  if (elf_file_read(file, header.sh_offset, header.sh_size, packed) < 0 ||
      lzma_stream_buffer_decode(&memory_max, 0, NULL, packed, &read, header.sh_size, bytes, &size,
                                max_bytes) != LZMA_OK)
    return -EBADMSG;
  CLEANUP_ELF_FILE struct elf_file inner = {0};
  int error = elf_file_open_memory(&inner, bytes, size);
  bytes = NULL;
  return error < 0 ? error : load_table(&inner, SHT_SYMTAB, max_bytes, symbols, &header);
}

/* Of two outcomes, the error if there is one. A source that is absent is none. */
static int first_error(int first, int second) {
  if (first < 0 && first != -ENOENT)
    return first;
  return second == -ENOENT ? 0 : second;
}

int elf_symbols_load(struct elf_symbols *symbols, const struct elf_file *file, size_t max_bytes) {
  int error = load_table(file, SHT_SYMTAB, max_bytes, &symbols->table, &symbols->strings);
  if (error < 0) {
    error = first_error(
        error, load_table(file, SHT_DYNSYM, max_bytes, &symbols->table, &symbols->strings));
    error = first_error(error, load_mini_debug_info(file, max_bytes, &symbols->mini_debug_info));
  }
  if (symbols->table.names_size > KEPT_STRINGS_MAX_BYTES)
    symbols_drop_names(&symbols->table);
  return error;
}

void elf_symbols_deinit(struct elf_symbols *symbols) {
  symbols_deinit(&symbols->table);
  symbols_deinit(&symbols->mini_debug_info);
}

size_t elf_symbols_bytes(const struct elf_symbols *symbols) {
  return symbols_bytes(&symbols->table) + symbols_bytes(&symbols->mini_debug_info);
}

const struct symbol *elf_symbols_find(const struct elf_symbols *symbols,
                                      const struct elf_file *file, uint64_t address,
                                      char ret_name[SYMBOL_NAME_MAX]) {
  const struct symbols *table = &symbols->table;
  const struct symbol *symbol = symbols_find(table, address);
  if (!symbol) {
    table = &symbols->mini_debug_info;
    symbol = symbols_find(table, address);
  }
  if (!symbol || !ret_name)
    return symbol;
  if (table->names) {
    snprintf(ret_name, SYMBOL_NAME_MAX, "%s", symbols_name(table, symbol));
    return symbol;
  }
  if (elf_file_read_string(file, &symbols->strings, symbol->name, SYMBOL_NAME_MAX, ret_name) < 0)
    return NULL;
  ret_name[unversioned_length(ret_name)] = '\0';
  return ret_name[0] ? symbol : NULL;
}

struct look_up {
  const char *names[LOOKED_UP_SYMBOLS_MAX];
  size_t count;
  struct looked_up_symbol *found;
};

static void compare_name(const GElf_Sym *symbol, char *name, void *context) {
  struct look_up *look_up = context;
  for (size_t i = 0; i < look_up->count; i++)
    if (name[0] == look_up->names[i][0] && !strcmp(name, look_up->names[i]))
      look_up->found[i] = (struct looked_up_symbol){symbol->st_value, symbol->st_size};
}

void elf_symbols_look_up(const struct elf_file *file, const char *names, size_t size,
                         struct looked_up_symbol ret[LOOKED_UP_SYMBOLS_MAX]) {
  struct look_up look_up = {.found = ret};
  for (size_t at = 0; at < size && look_up.count < LOOKED_UP_SYMBOLS_MAX;
       at += strlen(names + at) + 1)
    look_up.names[look_up.count++] = names + at;
  GElf_Shdr table, strings;
  if (!look_up.count || (elf_symbols_find_table(file, SHT_DYNSYM, &table, &strings) < 0 &&
                         elf_symbols_find_table(file, SHT_SYMTAB, &table, &strings) < 0))
    return;
  if (strings.sh_size > EXPORTED_STRINGS_MAX_BYTES || table.sh_size > EXPORTED_STRINGS_MAX_BYTES)
    return;
  CLEANUP_FREE char *text = malloc(strings.sh_size);
  if (text)
    elf_symbols_read_table(file, &table, &strings, text, compare_name, &look_up);
}
