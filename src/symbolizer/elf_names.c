#include "symbolizer/elf_names.h"

#include "base/util.h"
#include "symbolizer/demangle.h"
#include "symbolizer/go_names.h"
#include "symbolizer/plt.h"

#include <stdio.h>

static uint64_t function_start(struct elf_pair pair, uint64_t address) {
  struct cfi_table *tables[ELF_PAIR_CFI_TABLES];
  elf_pair_cfi(pair, tables);
  for (size_t i = ARRAY_LENGTH(tables); i--;) {
    uint64_t start, end;
    if (tables[i] &&
        cfi_table_range(tables[i], cfi_table_search(tables[i], address), &start, &end) &&
        address >= start && address < end)
      return start;
  }
  return NO_FUNCTION_START;
}

static bool has_symbol_starting(struct elf_pair pair, uint64_t address, char ret[SYMBOL_NAME_MAX]) {
  const struct symbol *symbol = elf_pair_symbol(pair, address, ret);
  return symbol && symbol->start == address;
}

/* For an address that no symbol covers. `start` is that of its function. */
static bool find_uncovered(struct elf_pair pair, uint64_t address, uint64_t start,
                           char ret[SYMBOL_NAME_MAX]) {
  /* A signal handler and a fiber return to a function's first byte, and we are asked about the one
   * before. glibc's table for the former begins that one byte early. */
  if ((start == NO_FUNCTION_START || start == address) &&
      has_symbol_starting(pair, address + 1, ret))
    return true;
  /* The unwind table gives the extent that a symbol from assembly may lack. */
  const struct symbol *symbol = elf_pair_symbol(pair, start, ret);
  return symbol && !symbol->size;
}

/* `ret` is empty when it has no name. Returns its function's start, if no symbol covers it. */
static uint64_t find_name(struct elf_pair pair, uint64_t address, char ret[SYMBOL_NAME_MAX]) {
  char mangled[SYMBOL_NAME_MAX];
  uint64_t start = NO_FUNCTION_START;
  bool is_stub = false;
  bool found = elf_pair_symbol(pair, address, mangled);
  if (!found) {
    start = function_start(pair, address);
    is_stub = plt_find_target(&pair.code->file, elf_tables_symbols(pair.code), address, mangled);
    found = is_stub || find_uncovered(pair, address, start, mangled);
  }
  ret[0] = '\0';
  if (found)
    demangle(mangled, ret);
  size_t length = strlen(ret);
  if (is_stub)
    snprintf(ret + length, SYMBOL_NAME_MAX - length, "@plt");
  return start;
}

void elf_names_write(struct elf_pair pair, const uint64_t *addresses, size_t count,
                     struct answer *answer) {
  /* Neighbours often share a symbol, whose name is then read and demangled once. */
  const struct symbol *last_symbol = NULL;
  struct address_name header = {0};
  char name[SYMBOL_NAME_MAX];
  for (size_t i = 0; i < count; i++) {
    if (go_names_write(elf_tables_go(pair.code), addresses[i], false, answer))
      continue;
    const struct symbol *symbol = elf_pair_symbol(pair, addresses[i], NULL);
    if (!symbol || symbol != last_symbol)
      header.function_start = find_name(pair, addresses[i], name);
    last_symbol = symbol;
    header.frame_count = name[0] ? 1 : 0;
    answer_add(answer, &header, sizeof header);
    if (name[0])
      answer_add_frame(answer, name, "", 0);
  }
}
