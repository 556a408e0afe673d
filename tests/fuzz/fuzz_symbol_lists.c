/* The input is read as the kernel's symbols, and each name is demangled. */
#include "base/util.h"
#include "symbolizer/demangle.h"
#include "symbolizer/kernel_symbols.h"

#include <stdio.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(struct symbols *symbols) {
  for (size_t i = 0; i < symbols->count; i++) {
    char name[SYMBOL_NAME_MAX];
    if (symbols_find(symbols, symbols->items[i].start) != &symbols->items[i])
      abort();
    demangle(symbols_name(symbols, &symbols->items[i]), name);
  }
  if (symbols_bytes(symbols) > symbols->max_bytes)
    abort();
  symbols_deinit(symbols);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_CLOSE int fd = memfd_create("symbols", 0);
  if (write(fd, data, size) < 0)
    abort();
  struct symbols symbols = {.max_bytes = 4 * KIB};
  kernel_symbols_load(fd, &symbols, &(struct kernel_text){0});
  check(&symbols);
  return 0;
}
