#include "stacks/listed_symbols.h"

#include "base/file.h"
#include "base/lines.h"
#include "stacks/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define KERNEL_PAGE_SIZE 4096
#define KERNEL_FUNCTION_MAX_BYTES (256 * KIB)

/* Steps over a hexadecimal number, with or without "0x", and the spaces after it. */
static bool take_hex(char **at, uint64_t *ret) {
  char *end;
  *ret = strtoull(*at, &end, 16);
  bool taken = end != *at && *end == ' ';
  *at = end + strspn(end, " ");
  return taken;
}

struct kernel_listing {
  struct symbols *symbols;
  struct kernel_text text;
};

/* "ADDRESS TYPE NAME", then a tab and the module if there is one. */
static int add_kernel_line(char *line, void *context) {
  struct kernel_listing *listing = context;
  uint64_t address;
  if (!take_hex(&line, &address) || !line[0] || line[1] != ' ' || !strchr("tTwW", line[0]))
    return 0;
  const char *name = line + 2;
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

int kernel_symbols_load(const char *path, struct symbols *symbols, struct kernel_text *ret) {
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return -errno;
  struct kernel_listing listing = {.symbols = symbols};
  int error = lines_read(fd, UINT64_MAX, false, add_kernel_line, &listing);
  symbols_seal(symbols, SYMBOLS_KEEP_PLAINEST);
  infer_sizes(symbols);
  *ret = listing.text;
  return error;
}

void kernel_read_build_id(struct file_identity *ret) {
  CLEANUP_FREE char *notes = NULL;
  size_t size;
  if (file_read("/sys/kernel/notes", 64 * KIB, &notes, &size) == 0)
    build_id_from_notes(notes, size, ret);
}

/* V8 puts the tier before a function's name ("JS:*run"), which would split it four ways. */
static const char *without_tier(const char *name) {
  static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:"};
  for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
    size_t length = strlen(kinds[i]);
    if (!strncmp(name, kinds[i], length))
      return name + length + strspn(name + length, "~^+*' ");
  }
  return name;
}

/* "START SIZE NAME", where the name may hold spaces. */
static int add_jit_line(char *line, void *symbols) {
  uint64_t start, size;
  if (!take_hex(&line, &start) || !take_hex(&line, &size) || !size)
    return 0;
  const char *name = without_tier(line);
  size_t length = strcspn(name, "\r");
  return length ? symbols_add(symbols, start, size, name, length) : 0;
}

int jit_symbols_load(int fd, uint64_t size, struct symbols *symbols) {
  uint64_t taken = SMALLER(size, symbols->max_bytes / 2);
  if (lseek(fd, (off_t)(size - taken), SEEK_SET) < 0)
    return -errno;
  int error = lines_read(fd, taken, taken < size, add_jit_line, symbols);
  symbols_seal(symbols, SYMBOLS_KEEP_LATEST);
  return taken < size ? -EFBIG : error;
}
