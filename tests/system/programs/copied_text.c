/* Puts an anonymous copy of its hot code in that code's place, as loaders for huge pages do. Then
 * it talks as stack_scenes does behind its gate. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LARGEST_PAGE 65536
#define HOT __attribute__((noinline, noclone, section("hot_text")))

extern char __start_hot_text[], __stop_hot_text[];
static volatile uint64_t sink;

static HOT void leaf(void) {
  for (int i = 0; i < 200000; i++)
    sink = sink * 3 + 1;
}

static HOT __attribute__((aligned(LARGEST_PAGE))) void outer(void) {
  leaf();
  sink++;
}

static void copy_hot_text(void) {
  static char copy[2 * LARGEST_PAGE];
  size_t page = (size_t)getpagesize();
  size_t size = ((size_t)(__stop_hot_text - __start_hot_text) + page - 1) / page * page;
  memcpy(copy, __start_hot_text, size);
  if (mmap(__start_hot_text, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
           -1, 0) == MAP_FAILED)
    abort();
  memcpy(__start_hot_text, copy, size);
  __builtin___clear_cache(__start_hot_text, __start_hot_text + size);
  mprotect(__start_hot_text, size, PROT_READ | PROT_EXEC);
}

int main(void) {
  copy_hot_text();
  puts("ready");
  fflush(stdout);
  getchar();
  while (clock() < CLOCKS_PER_SEC / 15)
    outer();
  puts("done");
  fflush(stdout);
  pause();
}
