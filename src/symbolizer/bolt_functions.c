#include "symbolizer/bolt_functions.h"

#include "base/intern.h"
#include "base/util.h"
#include "symbolizer/elf_symbols.h"

#include <inttypes.h>
#include <stdio.h>

#define NUMBER_TEXT_SIZE sizeof "/4294967295"

/* While the table is being made, it is any symbol that BOLT looks at. */
struct bolt_function {
  uint64_t start, size;
  uint64_t section_end; /* 0 outside code */
  const char *name;     /* empty if it has none that every BOLT agrees on */
  uint32_t index;       /* in the symbol table */
  uint32_t number;      /* among the local symbols of its name, from 1; 0 for a global */
  uint8_t type;
  bool is_local;
};

struct name_use {
  uint32_t count;
  bool is_disputed;
};

struct loading {
  struct bolt_functions *functions;
  const struct elf_file *file;
};

void bolt_functions_deinit(struct bolt_functions *functions) {
  free(functions->items);
  free(functions->names);
  *functions = (struct bolt_functions){0};
}

static bool holds_code(const GElf_Shdr *section) {
  return (section->sh_flags & SHF_EXECINSTR) && section->sh_type != SHT_NOBITS;
}

/* "$x" and "$d" only mark kinds of content. */
static bool is_marker(const struct elf_file *file, const GElf_Sym *symbol, const char *name) {
  return file->header.e_machine == EM_AARCH64 && GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE &&
         name[0] == '$';
}

static void take_symbol(const GElf_Sym *symbol, char *name, void *context) {
  const struct loading *loading = context;
  uint8_t type = GELF_ST_TYPE(symbol->st_info);
  if (!symbol->st_value || type == STT_FILE || type == STT_SECTION ||
      is_marker(loading->file, symbol, name))
    return;
  GElf_Shdr section = {0};
  if (symbol->st_shndx != SHN_ABS &&
      (!gelf_getshdr(elf_getscn(loading->file->elf, symbol->st_shndx), &section) ||
       !(section.sh_flags & SHF_ALLOC)))
    return;
  bool in_code = holds_code(&section) && symbol->st_value - section.sh_addr < section.sh_size;
  struct bolt_functions *functions = loading->functions;
  functions->items[functions->count] = (struct bolt_function){
      .start = symbol->st_value,
      .size = symbol->st_size,
      .section_end = in_code ? section.sh_addr + section.sh_size : 0,
      .name = name,
      .index = (uint32_t)functions->count,
      .type = type,
      .is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
  };
  functions->count++;
}

static int compare_symbols(const void *left, const void *right) {
  const struct bolt_function *a = left, *b = right;
  if (a->start != b->start)
    return a->start < b->start ? -1 : 1;
  if ((a->type == STT_FUNC) != (b->type == STT_FUNC))
    return a->type == STT_FUNC ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

/* Variables take numbers too. Thread-local ones do so in some versions of BOLT alone, which leaves
 * a function of the same name with no certain number. */
static int number_locals(struct bolt_functions *functions, size_t max_bytes) {
  __attribute__((cleanup(intern_deinit))) struct intern uses;
  intern_init(&uses, sizeof(struct name_use), max_bytes);
  for (size_t i = 0; i < functions->count; i++) {
    struct bolt_function *symbol = &functions->items[i];
    if (!symbol->is_local)
      continue;
    uint32_t id;
    int error = intern_add(&uses, symbol->name, strnlen(symbol->name, BOLT_NAME_MAX), &id);
    if (error < 0)
      return error == -ENOSPC ? -EFBIG : error;
    struct name_use *use = intern_value(&uses, id);
    use->is_disputed |= symbol->type == STT_TLS;
    symbol->number = ++use->count;
    if (use->is_disputed)
      symbol->name = "";
  }
  return 0;
}

/* An alias, a second entry or a label. Assembly may give its function no size. */
static bool belongs_to(const struct bolt_function *symbol, const struct bolt_function *function) {
  if (symbol->start == function->start || symbol->start - function->start < function->size)
    return true;
  return !function->size && symbol->start < function->section_end && symbol->is_local &&
         symbol->type == STT_NOTYPE;
}

static void keep_functions(struct bolt_functions *functions) {
  size_t kept = 0;
  for (size_t i = 0; i < functions->count; i++) {
    struct bolt_function symbol = functions->items[i];
    struct bolt_function *last = kept ? &functions->items[kept - 1] : NULL;
    if (!symbol.section_end)
      continue;
    if (!last || !belongs_to(&symbol, last))
      functions->items[kept++] = symbol;
    else if (symbol.start == last->start && symbol.type == STT_FUNC)
      last->size = LARGER(last->size, symbol.size);
  }
  functions->count = kept;
}

static int load(struct bolt_functions *functions, const struct elf_file *file, size_t max_bytes) {
  GElf_Shdr table, strings;
  int error = elf_symbols_find_table(file, SHT_SYMTAB, &table, &strings);
  if (error < 0)
    return error;
  size_t count = elf_file_symbol_count(file, &table);
  if (strings.sh_size > max_bytes ||
      count > (max_bytes - strings.sh_size) / sizeof *functions->items)
    return -EFBIG;
  functions->bytes = count * sizeof *functions->items + strings.sh_size;
  functions->items = calloc(count + 1, sizeof *functions->items);
  functions->names = malloc(strings.sh_size);
  if (!functions->items || !functions->names)
    return -ENOMEM;
  struct loading loading = {functions, file};
  error = elf_symbols_read_table(file, &table, &strings, functions->names, take_symbol, &loading);
  if (error < 0)
    return error;
  qsort(functions->items, functions->count, sizeof *functions->items, compare_symbols);
  error = number_locals(functions, max_bytes);
  keep_functions(functions);
  return error;
}

int bolt_functions_load(struct bolt_functions *functions, const struct elf_file *file,
                        size_t max_bytes) {
  int error = functions->loaded ? 0 : load(functions, file, max_bytes);
  if (error < 0)
    bolt_functions_deinit(functions);
  functions->loaded = error == 0;
  return error;
}

void bolt_functions_describe(const struct elf_file *file, struct answer *answer) {
  GElf_Shdr header;
  struct bolt_description description = {
      .has_relocations = elf_file_find(file, ".rela.text", 0, &header) != NULL,
      .is_rewritten = elf_file_find(file, ".note.bolt_info", 0, &header) != NULL,
  };
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
    if (gelf_getshdr(section, &header) && holds_code(&header))
      description.has_code = true;
  answer_add(answer, &description, sizeof description);
}

/* A function with no size lasts until the next. */
static const struct bolt_function *find(const struct bolt_functions *functions, uint64_t address) {
  size_t low = 0, high = functions->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (functions->items[middle].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  const struct bolt_function *function = low ? &functions->items[low - 1] : NULL;
  if (!function || address >= function->section_end)
    return NULL;
  return !function->size || address - function->start < function->size ? function : NULL;
}

static void write_name(const struct bolt_function *function, struct answer *answer) {
  size_t length = function ? strnlen(function->name, BOLT_NAME_MAX) : 0;
  bool is_named = length && length + NUMBER_TEXT_SIZE <= BOLT_NAME_MAX;
  uint64_t start = is_named ? function->start : 0;
  char number[NUMBER_TEXT_SIZE] = "";
  answer_add(answer, &start, sizeof start);
  if (is_named)
    answer_add(answer, function->name, length);
  if (is_named && function->number)
    snprintf(number, sizeof number, "/%" PRIu32, function->number);
  answer_add(answer, number, strlen(number) + 1);
}

void bolt_functions_write(const struct bolt_functions *functions, const uint64_t *addresses,
                          size_t count, struct answer *answer) {
  for (size_t i = 0; i < count; i++)
    write_name(find(functions, addresses[i]), answer);
}
