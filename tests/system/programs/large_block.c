/* Preloaded. At exit, says whether a large block has a mapping of its own after one was freed. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define BLOCK_BYTES (16 << 20)

__attribute__((destructor)) static void report(void) {
  void *volatile block = malloc(BLOCK_BYTES);
  free(block);
  size_t mappings = mallinfo2().hblks;
  block = malloc(BLOCK_BYTES);
  fprintf(stderr, "a large block is %s\n", mallinfo2().hblks > mappings ? "mapped" : "in an arena");
  free(block);
}
