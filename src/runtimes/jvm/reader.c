#include "runtimes/jvm/reader.h"

#include "base/util.h"
#include "runtimes/jvm/blobs.h"
#include "runtimes/jvm/methods.h"
#include "runtimes/jvm/sites.h"

#define LAYOUT_READS_MAX 16384
/* Enough for the deepest stack with nothing cached. */
#define SAMPLE_READS_MAX 4096

void jvm_reader_init(struct jvm_reader *reader, struct process_memory memory, size_t max_bytes) {
  *reader = (struct jvm_reader){.memory = memory, .max_bytes = max_bytes};
  intern_init(&reader->names, 0, max_bytes + SAMPLE_READS_MAX * KIB);
}

static void empty_cache(struct jvm_reader *reader) {
  jvm_blobs_clear(reader);
  jvm_methods_clear(reader);
  intern_deinit(&reader->names);
  reader->cached_bytes = 0;
}

void jvm_reader_deinit(struct jvm_reader *reader) {
  empty_cache(reader);
  process_memory_close(&reader->memory);
}

size_t jvm_reader_bytes(const struct jvm_reader *reader) {
  return reader->cached_bytes + intern_bytes(&reader->names);
}

/* Any instruction can be a leaf, so those sites never stop coming. Callers are few, each serves
 * many samples, and to learn them again takes hundreds of reads for one stack. */
void jvm_reader_shrink(struct jvm_reader *reader, size_t max_bytes) {
  for (size_t i = 0; i < reader->blob_count; i++)
    jvm_sites_forget_leaves(reader, reader->blobs[i]);
  if (jvm_reader_bytes(reader) > max_bytes / 8 * 7)
    empty_cache(reader);
}

static uint64_t read_pointer(struct jvm_reader *reader, uint64_t address) {
  return jvm_read_number(&reader->memory, address, sizeof(uint64_t));
}

static int read_heap(struct jvm_reader *reader, uint64_t address, struct jvm_heap *ret) {
  const struct jvm_layout *layout = &reader->layout;
  uint64_t space = address + layout->heap.memory;
  uint64_t map_space = address + layout->heap.segment_map;
  *ret = (struct jvm_heap){
      .start = read_pointer(reader, space + layout->heap.space_start),
      .end = read_pointer(reader, space + layout->heap.space_end),
      .segment_map = read_pointer(reader, map_space + layout->heap.space_start),
      .log2_segment_size = (unsigned)jvm_read_number(
          &reader->memory, address + layout->heap.log2_segment_size, sizeof(uint32_t)),
  };
  bool plausible = ret->start < ret->end && ret->end <= INT64_MAX && ret->log2_segment_size <= 16;
  return plausible ? 0 : -ENOTSUP;
}

/* The heaps are reserved once, before the call stub is generated in one of them. */
static int read_code_cache(struct jvm_reader *reader) {
  const struct jvm_layout *layout = &reader->layout;
  uint64_t call_stub_return = read_pointer(reader, layout->statics.call_stub_return);
  uint64_t array = read_pointer(reader, layout->statics.heaps);
  uint64_t items = read_pointer(reader, array + layout->array.items);
  uint64_t count = jvm_read_number(&reader->memory, array + layout->array.length, sizeof(uint32_t));
  if (!call_stub_return || !count)
    return -EAGAIN;
  if (count > JVM_HEAPS_MAX)
    return -ENOTSUP;
  for (size_t i = 0; i < count; i++) {
    uint64_t address = read_pointer(reader, items + i * sizeof address);
    int error = read_heap(reader, address, &reader->heaps[i]);
    if (error < 0)
      return error;
  }
  reader->heap_count = count;
  reader->call_stub_return = call_stub_return;
  return 0;
}

int jvm_reader_prepare(struct jvm_reader *reader, const uint64_t symbols[JVM_SYMBOL_COUNT],
                       uint64_t now_ns) {
  if (!reader->has_layout) {
    reader->memory.budget = LAYOUT_READS_MAX;
    int error = jvm_layout_read(&reader->memory, symbols, &reader->layout);
    if (error < 0)
      return error;
    reader->has_layout = true;
  }
  if (jvm_reader_bytes(reader) > reader->max_bytes)
    jvm_reader_shrink(reader, reader->max_bytes);
  reader->now_ns = now_ns;
  reader->memory.budget = SAMPLE_READS_MAX;
  return reader->call_stub_return ? 0 : read_code_cache(reader);
}

const struct jvm_heap *jvm_reader_heap_at(const struct jvm_reader *reader, uint64_t address) {
  for (size_t i = 0; i < reader->heap_count; i++)
    if (address >= reader->heaps[i].start && address < reader->heaps[i].end)
      return &reader->heaps[i];
  return NULL;
}

int jvm_reader_record(struct jvm_reader *reader, uint64_t address, struct jvm_record *ret) {
  int error = jvm_record_read(&reader->memory, address, ret);
  if (error == -ESRCH)
    reader->gone = true;
  return error;
}

uint32_t jvm_reader_add_name(struct jvm_reader *reader, const char *text) {
  size_t length = strlen(text);
  for (size_t i = 0; i < length; i++)
    if ((unsigned char)text[i] < ' ')
      return JVM_NO_NAME;
  uint32_t name;
  if (length == 0 || intern_add(&reader->names, text, length, &name) < 0)
    return JVM_NO_NAME;
  return name;
}

const char *jvm_reader_name(const struct jvm_reader *reader, uint32_t name) {
  return intern_key(&reader->names, name, NULL);
}
