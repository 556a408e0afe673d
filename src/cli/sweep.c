#include "cli/sweep.h"

#include "base/util.h"

#include <sys/mman.h>

#define PASSES 4
#define WORDS_PER_LINE 8

/* A sanitizer's shadow memory would add traffic of its own. */
#define EXACT __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

/* No two pages are alike, or the kernel might merge them. */
static EXACT void write_lines(volatile uint64_t *words, size_t count) {
  for (size_t i = 0; i < count; i += WORDS_PER_LINE)
    words[i] = i + 1;
}

static EXACT void read_lines(const volatile uint64_t *words, size_t count) {
  for (size_t i = 0; i < count; i += WORDS_PER_LINE)
    (void)words[i];
}

int sweep_init(struct sweep *sweep, size_t size) {
  void *words = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (words == MAP_FAILED)
    return negative_errno();
  madvise(words, size, MADV_HUGEPAGE);
  *sweep = (struct sweep){.words = words, .size = size};
  write_lines(sweep->words, size / sizeof *sweep->words);
  return 0;
}

void sweep_deinit(struct sweep *sweep) {
  munmap(sweep->words, sweep->size);
}

double sweep_read(const struct sweep *sweep) {
  for (int pass = 0; pass < PASSES; pass++)
    read_lines(sweep->words, sweep->size / sizeof *sweep->words);
  return PASSES * (double)sweep->size;
}

double sweep_write(const struct sweep *sweep) {
  for (int pass = 0; pass < PASSES; pass++)
    write_lines(sweep->words, sweep->size / sizeof *sweep->words);
  return PASSES * (double)sweep->size;
}
