/* The input is read as a perf map and as a jitdump. A reader that saw the file grow in two steps
 * must have read as far as one that saw it whole. */
#include "base/util.h"
#include "symbolizer/jit_names.h"

#include <sys/mman.h>

#define RANGES_MAX 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(enum jit_format format, const uint8_t *data, size_t size) {
  CLEANUP_CLOSE int fd = memfd_create("names", 0);
  struct jit_names growing = {.format = format, .max_ranges = RANGES_MAX}, whole = growing;
  size_t first = size ? data[size - 1] * size / 256 : 0;
  if (write(fd, data, first) < 0)
    abort();
  jit_names_update(&growing, fd);
  if (write(fd, data + first, size - first) < 0)
    abort();
  jit_names_update(&growing, fd);
  jit_names_update(&whole, fd);
  if (growing.consumed != whole.consumed || whole.consumed > size || growing.count > RANGES_MAX)
    abort();
  for (uint64_t address = 0x1000; address < 0x1200; address += 0x18) {
    char name[32];
    if (jit_names_find(&growing, fd, address, name, sizeof name) && !strlen(name))
      abort();
  }
  jit_names_deinit(&growing);
  jit_names_deinit(&whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  check(JIT_PERF_MAP, data, size);
  check(JIT_DUMP, data, size);
  return 0;
}
