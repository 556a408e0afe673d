#include "runtimes/python/reader.h"

#include "base/util.h"
#include "runtimes/python/walk.h"

struct reader {
  struct process_memory *memory;
  struct walk walk;
};

WALK_INLINE bool walk_read(struct walk *walk, uint64_t address, void *ret, uint32_t size) {
  const struct reader *reader = (void *)((char *)walk - offsetof(struct reader, walk));
  return process_memory_read(reader->memory, address, ret, size) == 0;
}

static struct reader *reader_create(struct process_memory *memory,
                                    const struct python_layout *layout) {
  struct reader *reader = calloc(1, sizeof *reader);
  if (reader) {
    reader->memory = memory;
    reader->walk.layout = *layout;
  }
  return reader;
}

static int copy_chain(const struct walk *walk, struct chain **ret) {
  if (!walk->chain.size)
    return -ENOENT;
  *ret = chain_copy(&walk->chain);
  return *ret ? 0 : -ENOMEM;
}

int reader_walk_thread(struct process_memory *memory, const struct python_layout *layout,
                       uint32_t native_id, struct chain **ret) {
  CLEANUP_FREE struct reader *reader = reader_create(memory, layout);
  if (!reader)
    return -ENOMEM;
  reader->walk.native_id = native_id;
  walk_begin(&reader->walk, 0);
  for (int i = 0; i < WALK_THREADS_MAX && walk_search_step(&reader->walk); i++)
    continue;
  for (int i = 0; i < CHAIN_LINKS_MAX && reader->walk.thread && walk_frame_step(&reader->walk); i++)
    continue;
  return copy_chain(&reader->walk, ret);
}

int reader_name_code(struct process_memory *memory, const struct python_layout *layout,
                     uint64_t code, struct chain **ret) {
  CLEANUP_FREE struct reader *reader = reader_create(memory, layout);
  if (!reader)
    return -ENOMEM;
  walk_add_function(&reader->walk, code);
  return copy_chain(&reader->walk, ret);
}
