#include "symbolizer/kernel_symbols.h"

#include "base/lines.h"
#include "base/util.h"
#include "symbolizer/hex.h"

#include <errno.h>
#include <string.h>

#define KERNEL_PAGE_SIZE 4096
#define KERNEL_FUNCTION_MAX_BYTES (256 * KIB)

struct kernel_listing {
  struct symbols *symbols;
  struct kernel_text text;
};

/* "ADDRESS TYPE NAME", then a tab and the module if there is one. */
static int add_kernel_line(char *line, void *context) {
  struct kernel_listing *listing = context;
  uint64_t address;
  const char *at = line;
  if (!take_hex(&at, &address) || !at[0] || at[1] != ' ' || !strchr("tTwW", at[0]))
    return 0;
  const char *name = at + 2;
  if (!address)
    return -EPERM;
  if (!strcmp(name, "_text"))
    listing->text.start = address;
  if (!strcmp(name, "_stext"))
    listing->text.code_start = address;
  if (!strcmp(name, "_etext"))
    listing->text.end = address;
  /* Half of the list only marks the padding before each function. */
  if (starts_with(name, "__pfx_") || starts_with(name, "__cfi_") || name[0] == '$')
    return 0;
  return symbols_add(listing->symbols, address, 0, name, strcspn(name, "\t"));
}

/* The list has no sizes. A function reaches to the next one, unless that is far off: then it is
 * the last of a module or a BPF program, and all we know is that it has its page. */
static void infer_sizes(struct symbols *symbols) {
  for (size_t i = 0; i < symbols->count; i++) {
    struct symbol *symbol = &symbols->items[i];
    uint64_t gap = i + 1 < symbols->count ? symbol[1].start - symbol->start : UINT64_MAX;
    symbol->size = (uint32_t)(gap <= KERNEL_FUNCTION_MAX_BYTES
                                  ? gap
                                  : KERNEL_PAGE_SIZE - symbol->start % KERNEL_PAGE_SIZE);
  }
}

int kernel_symbols_load(int fd, struct symbols *symbols, struct kernel_text *ret) {
  if (lseek(fd, 0, SEEK_SET) < 0)
    return -errno;
  struct kernel_listing listing = {.symbols = symbols};
  int error = lines_read(fd, UINT64_MAX, false, add_kernel_line, &listing);
  symbols_seal(symbols);
  infer_sizes(symbols);
  *ret = listing.text;
  return error;
}
