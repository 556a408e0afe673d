#include "symbolizer/elf_rows.h"

#include "base/util.h"
#include "symbolizer/cfi_rows.h"
#include "symbolizer/go_rows.h"
#include "symbolizer/plt.h"
#include "symbolizer/start_code.h"

/* The dynamic loader and musl start in a few instructions that no table covers. */
#define ENTRY_CODE_BYTES 64

static const struct rule outermost = {.kind = RULE_OUTERMOST};

static void paint_table(struct cfi_table *table, struct page *page, bool *damaged) {
  uint64_t start, end;
  for (size_t number = cfi_table_search(table, page->start);
       cfi_table_range(table, number, &start, &end) && start < page->end; number++) {
    struct fde fde;
    if (end <= page->start)
      continue;
    if (cfi_table_read(table, number, &fde) < 0 || fde.start != start || fde.size != end - start ||
        cfi_rows_paint(&fde, page) < 0)
      *damaged = true;
  }
}

static void paint_bytes_before_functions(const struct cfi_table *table, struct page *page) {
  uint64_t start, end;
  for (size_t number = cfi_table_search(table, page->start);
       cfi_table_range(table, number, &start, &end) && start <= page->end; number++)
    if (page_is_blank(page, start - 1))
      page_paint(page, start - 1, start, &(struct rule){.kind = RULE_BEFORE_FUNCTION});
}

/* musl, and the vdso of aarch64, have no table for it. A handler returns to its first byte, so the
 * byte before is the one that is looked up. During its system call, the byte after is. */
static void paint_signal_returns(struct page *page) {
  static const char wanted[] = SIGNAL_RETURN_CODE;
  static const struct rule signal = {.kind = RULE_SIGNAL};
  size_t size = sizeof wanted - 1;
  const uint8_t *end = page->code + sizeof page->code;
  const uint8_t *found = memmem(page->code, sizeof page->code, wanted, size);
  while (found) {
    uint64_t address = page->start + (uint64_t)(found - page->code);
    if (page_is_blank(page, address))
      page_paint(page, address - 1, address + size, &signal);
    if (page_is_blank(page, address + size))
      page_paint(page, address + size, address + size + 1, &signal);
    found = memmem(found + size, (size_t)(end - found) - size, wanted, size);
  }
}

static void paint_entry_code(struct elf_pair pair, struct page *page) {
  uint64_t entry = pair.code->file.header.e_entry;
  for (uint64_t at = entry; entry && at < entry + ENTRY_CODE_BYTES; at++) {
    if (!page_is_blank(page, at))
      continue;
    const struct symbol *symbol = elf_pair_symbol(pair, at, NULL);
    if (!symbol || !symbol->size || symbol->start == entry)
      page_paint(page, at, at + 1, &outermost);
  }
}

static void paint(struct elf_pair pair, struct page *page) {
  struct cfi_table *tables[ELF_PAIR_CFI_TABLES];
  elf_pair_cfi(pair, tables);
  elf_file_read_at(&pair.code->file, page->start, sizeof page->code, page->code);
  plt_paint(&pair.code->file, page);
  for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
    if (tables[i])
      paint_table(tables[i], page, &pair.code->damaged);
  paint_signal_returns(page);
  paint_entry_code(pair, page);
  start_code_paint(pair, page);
  for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
    if (tables[i])
      paint_bytes_before_functions(tables[i], page);
  go_rows_paint(elf_tables_go(pair.code), page);
}

int elf_rows_write(struct elf_pair pair, uint64_t page_start, struct answer *answer) {
  struct page *page;
  int error = page_create(page_start, &page);
  if (error < 0)
    return error;
  if (elf_file_is_native(&pair.code->file))
    paint(pair, page);
  page_write(page, answer);
  page_destroy(page);
  return 0;
}
