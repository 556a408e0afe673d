#include "runtimes/jvm/blobs.h"

#include "base/array.h"
#include "base/util.h"
#include "runtimes/jvm/methods.h"
#include "runtimes/jvm/sites.h"

#define FREE_SEGMENT 0xff
#define SEGMENT_WINDOW 1024
#define TITLE_SIZE 96
#define FRAME_WORDS_MAX (64 * KIB)

/* Each byte of a heap's map says how many segments to go back towards the start of its block
 * (CodeHeap::find_block_for). Returns the block's address, or 0. */
static uint64_t find_block(struct jvm_reader *reader, uint64_t address) {
  const struct jvm_heap *heap = jvm_reader_heap_at(reader, address);
  if (!heap)
    return 0;
  uint64_t segment = (address - heap->start) >> heap->log2_segment_size;
  uint8_t window[SEGMENT_WINDOW] = {0};
  for (uint64_t first = UINT64_MAX;;) {
    if (segment < first) {
      first = segment - SMALLER(segment, sizeof window - 1);
      size_t size = segment - first + 1;
      if (process_memory_read(&reader->memory, heap->segment_map + first, window, size) < 0)
        return 0;
    }
    uint8_t hop = window[segment - first];
    if (hop == 0)
      return heap->start + (segment << heap->log2_segment_size);
    if (hop == FREE_SEGMENT || hop > segment)
      return 0;
    segment -= hop;
  }
}

/* A blob in its heap block. */
struct block {
  struct jvm_record record;
  uint64_t blob_address, blob_offset;
};

static uint64_t pointer_field(const struct block *block, uint64_t offset) {
  return jvm_record_field(&block->record, block->blob_offset + offset, sizeof(uint64_t));
}

static uint64_t int_field(const struct block *block, uint64_t offset) {
  return jvm_record_field(&block->record, block->blob_offset + offset, sizeof(uint32_t));
}

/* The tables follow the code, inside the blob. */
static void decode_nmethod_before_25(const struct jvm_layout *layout, const struct block *block,
                                     struct jvm_blob_header *header) {
  uint64_t start = block->blob_address;
  header->code = pointer_field(block, layout->nmethod.code);
  header->deopt_handler = pointer_field(block, layout->nmethod.deopt_handler);
  header->deopt_mh_handler = pointer_field(block, layout->nmethod.deopt_mh_handler);
  header->metadata.start = start + int_field(block, layout->nmethod.metadata);
  header->metadata.end = pointer_field(block, layout->nmethod.scopes);
  header->scopes.start = header->metadata.end;
  header->scopes.end = start + int_field(block, layout->nmethod.descriptors);
  header->descriptors.start = header->scopes.end;
  header->descriptors.end = start + int_field(block, layout->nmethod.dependencies);
}

/* The tables are in two allocations of the C heap. */
static void decode_nmethod_from_25(const struct jvm_layout *layout, const struct block *block,
                                   struct jvm_blob_header *header) {
  uint64_t start = block->blob_address;
  uint64_t immutable_data = pointer_field(block, layout->nmethod.immutable_data);
  uint64_t mutable_data = pointer_field(block, layout->nmethod.mutable_data);
  header->code = start + int_field(block, layout->nmethod.code);
  header->deopt_handler = start + int_field(block, layout->nmethod.deopt_handler);
  header->deopt_mh_handler = start + int_field(block, layout->nmethod.deopt_mh_handler);
  header->metadata.start = mutable_data + int_field(block, layout->nmethod.relocation_size);
  header->metadata.end = mutable_data + int_field(block, layout->nmethod.mutable_size);
  header->descriptors.start = immutable_data + int_field(block, layout->nmethod.descriptors);
  header->descriptors.end = immutable_data + int_field(block, layout->nmethod.scopes);
  header->scopes.start = header->descriptors.end;
  header->scopes.end = immutable_data + int_field(block, layout->nmethod.immutable_size);
}

static struct jvm_blob_header decode_header(const struct jvm_layout *layout,
                                            const struct block *block, enum jvm_blob_kind kind) {
  uint64_t frame_words = int_field(block, layout->blob.frame_size);
  struct jvm_blob_header header = {
      .extent = {block->blob_address, block->blob_address + int_field(block, layout->blob.size)},
      .title = pointer_field(block, layout->blob.name),
      .frame_size = frame_words <= FRAME_WORDS_MAX ? frame_words * sizeof(uint64_t) : 0,
  };
  if (kind != JVM_BLOB_NMETHOD)
    return header;
  header.compile_id = int_field(block, layout->nmethod.compile_id);
  header.method = pointer_field(block, layout->nmethod.method);
  header.stubs = block->blob_address + int_field(block, layout->nmethod.stubs);
  header.original_pc_offset = int_field(block, layout->nmethod.original_pc);
  if (layout->version < 25)
    decode_nmethod_before_25(layout, block, &header);
  else
    decode_nmethod_from_25(layout, block, &header);
  return header;
}

/* -ENOENT for a block that is free. */
static int read_block(struct jvm_reader *reader, uint64_t address, struct block *ret) {
  ret->blob_offset = reader->layout.block.size;
  ret->blob_address = address + ret->blob_offset;
  int error = jvm_reader_record(reader, address, &ret->record);
  if (error < 0)
    return error;
  return jvm_record_field(&ret->record, reader->layout.block.used, 1) ? 0 : -ENOENT;
}

/* -ENOENT if the blob has been freed or replaced. */
static int confirm(struct jvm_reader *reader, struct jvm_blob *blob) {
  struct block block;
  int error = read_block(reader, blob->header.extent.start - reader->layout.block.size, &block);
  if (error < 0)
    return error;
  struct jvm_blob_header header = decode_header(&reader->layout, &block, blob->kind);
  if (memcmp(&header, &blob->header, sizeof header) != 0)
    return -ENOENT;
  blob->tenure.last_seen_ns = reader->now_ns;
  return 0;
}

static enum jvm_blob_kind kind_of(const char *title) {
  if (!strcmp(title, "nmethod") || !strcmp(title, "native nmethod"))
    return JVM_BLOB_NMETHOD;
  if (!strcmp(title, "Interpreter"))
    return JVM_BLOB_INTERPRETER;
  if (!strcmp(title, "vtable chunks") || !strcmp(title, "InlineCacheBuffer"))
    return JVM_BLOB_DISPATCH;
  if (strstr(title, "adapters"))
    return JVM_BLOB_ADAPTER;
  return JVM_BLOB_STUB;
}

static int read_blob(struct jvm_reader *reader, uint64_t address, struct jvm_blob *ret) {
  uint64_t block_address = find_block(reader, address);
  struct block block;
  if (!block_address || read_block(reader, block_address, &block) < 0)
    return -ENOENT;
  char title[TITLE_SIZE];
  uint64_t title_address = pointer_field(&block, reader->layout.blob.name);
  int error = process_memory_read_string(&reader->memory, title_address, title, sizeof title);
  if (error < 0)
    return error;
  enum jvm_blob_kind kind = kind_of(title);
  *ret = (struct jvm_blob){
      .header = decode_header(&reader->layout, &block, kind),
      .kind = kind,
      .tenure = {.first_seen_ns = reader->now_ns, .last_seen_ns = reader->now_ns},
  };
  if (!jvm_span_holds(ret->header.extent, address))
    return -ENOENT;
  if (kind == JVM_BLOB_NMETHOD) {
    struct recency now = {.since_ns = reader->now_ns};
    const struct jvm_method *method = jvm_method_at(reader, ret->header.method, now);
    ret->name = method ? method->name : JVM_NO_NAME;
  } else {
    ret->name = jvm_reader_add_name(reader, title);
  }
  return ret->name == JVM_NO_NAME ? -EBADMSG : 0;
}

static void blob_destroy(struct jvm_reader *reader, struct jvm_blob *blob) {
  jvm_sites_forget(reader, blob);
  reader->cached_bytes -= sizeof *blob;
  free(blob);
}

/* The index of the first blob that ends after `address`. */
static size_t search(const struct jvm_reader *reader, uint64_t address) {
  size_t low = 0, high = reader->blob_count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (reader->blobs[middle]->header.extent.end <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* Puts a blob in the place of those that it overlaps. */
static struct jvm_blob *add_blob(struct jvm_reader *reader, const struct jvm_blob *found) {
  size_t first = search(reader, found->header.extent.start);
  size_t end = first;
  uint64_t predecessor_seen_ns = 0;
  while (end < reader->blob_count &&
         reader->blobs[end]->header.extent.start < found->header.extent.end) {
    predecessor_seen_ns = LARGER(predecessor_seen_ns, reader->blobs[end]->tenure.last_seen_ns);
    end++;
  }
  if (array_reserve(&reader->blobs, &reader->blob_capacity, reader->blob_count + 1,
                    sizeof *reader->blobs) < 0)
    return NULL;
  struct jvm_blob *blob = malloc(sizeof *blob);
  if (!blob)
    return NULL;
  *blob = *found;
  blob->tenure.predecessor_seen_ns = predecessor_seen_ns;
  for (size_t i = first; i < end; i++)
    blob_destroy(reader, reader->blobs[i]);
  size_t later = reader->blob_count - end;
  memmove(reader->blobs + first + 1, reader->blobs + end, later * sizeof *reader->blobs);
  reader->blobs[first] = blob;
  reader->blob_count = first + 1 + later;
  reader->cached_bytes += sizeof *blob;
  return blob;
}

struct jvm_blob *jvm_blob_at(struct jvm_reader *reader, uint64_t address, struct recency recency) {
  size_t index = search(reader, address);
  if (index < reader->blob_count && jvm_span_holds(reader->blobs[index]->header.extent, address)) {
    struct jvm_blob *known = reader->blobs[index];
    int error = tenure_is_recent(&known->tenure, recency) ? 0 : confirm(reader, known);
    if (error != -ENOENT)
      return error == 0 ? known : NULL;
  }
  struct jvm_blob found;
  return read_blob(reader, address, &found) < 0 ? NULL : add_blob(reader, &found);
}

void jvm_blobs_clear(struct jvm_reader *reader) {
  for (size_t i = 0; i < reader->blob_count; i++)
    blob_destroy(reader, reader->blobs[i]);
  table_deinit(&reader->sites);
  free(reader->blobs);
  reader->blobs = NULL;
  reader->blob_count = 0;
  reader->blob_capacity = 0;
}
