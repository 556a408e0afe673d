/* The input is a Go program. The rows of its first page are compiled, and its start is named. */
#include "base/util.h"
#include "symbolizer/go_rows.h"

#define NAMED_BYTES 96

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void name(const struct go_table *table, uint64_t address) {
  struct go_function function;
  struct go_frame frames[FRAMES_PER_ADDRESS_MAX];
  size_t count = go_table_frames(table, address, &function, frames);
  for (size_t i = 0; i < count; i++) {
    char text[SYMBOL_NAME_MAX];
    if (go_table_name(table, frames[i].name, text) && !strlen(text))
      abort();
    if (go_table_line(table, &function, frames[i].address, text) && !strlen(text))
      abort();
  }
}

static void compile_rows(const struct go_table *table, uint64_t address) {
  struct page *page;
  if (page_create(address - address % ROWS_PAGE_BYTES, &page) < 0)
    return;
  go_rows_paint(table, page);
  for (uint32_t id = 0; id < page->rules.count; id++)
    if (!rule_is_valid(intern_key(&page->rules, id, NULL)))
      abort();
  page_destroy(page);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_ELF_FILE struct elf_file file = {0};
  struct go_table table;
  if (elf_file_open_memory(&file, memcpy(malloc(size + 1), data, size), size) < 0 ||
      go_table_init(&table, &file, MIB) < 0)
    return 0;
  compile_rows(&table, table.text);
  for (uint64_t offset = 0; offset < NAMED_BYTES; offset++)
    name(&table, table.text + offset);
  go_table_deinit(&table);
  return 0;
}
