/* The input is a Python process's whole memory, from address 0. The walk over it is the very one
 * that the kernel runs as BPF. The input is then also read as a chain. */
#include "base/util.h"
#include "runtimes/python/reader.h"

#include <assert.h>
#include <sys/mman.h>

#define NATIVE_ID 7

/* seeds_python.py has the same addresses. */
static const struct python_exports exports = {
    .version = 8, .code_type = 16, .string_type = 24, .runtime = 32};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns how far the links were well formed. */
static uint32_t check_labels(const struct chain *chain) {
  struct chain_cursor cursor = chain_begin(chain);
  while (chain_next(&cursor)) {
    char label[CHAIN_LABEL_BYTES];
    if (cursor.link.kind != LINK_FUNCTION)
      continue;
    size_t length = chain_label(&cursor, label);
    assert(length == strlen(label) && label[length - 1] == ')' && !strpbrk(label, "\n\033"));
  }
  return cursor.offset;
}

static void read_as_memory(const uint8_t *data, size_t size) {
  struct process_memory memory = {.fd = memfd_create("python", 0), .budget = 4000};
  if (write(memory.fd, data, size) < 0)
    abort();
  struct python_layout layout;
  uint32_t version;
  CLEANUP_FREE struct chain *chain = NULL;
  if (python_layout_read(&memory, &exports, &layout, &version) == 0 &&
      reader_walk_thread(&memory, &layout, NATIVE_ID, &chain) == 0) {
    assert(chain->size <= CHAIN_BYTES_MAX);
    uint32_t sound_bytes = check_labels(chain);
    assert(sound_bytes == chain->size);
  }
  process_memory_close(&memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_as_memory(data, size);
  CLEANUP_FREE struct chain *chain = malloc(sizeof *chain + size);
  chain->size = (uint32_t)size;
  memcpy(chain->links, data, size);
  check_labels(chain);
  return 0;
}
