#include "runtimes/jvm/scopes.h"

#include "base/cursor.h"
#include "base/util.h"
#include "runtimes/jvm/methods.h"

#define DESCRIPTOR_WINDOW (4 * KIB)
#define NUMBER_BYTES_MAX 5

static uint64_t span_size(struct jvm_span span) {
  return span.end > span.start ? span.end - span.start : 0;
}

static int32_t int_at(const uint8_t *bytes) {
  int32_t value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

int jvm_descriptor_from(struct jvm_reader *reader, const struct jvm_blob *blob, uint64_t pc,
                        struct jvm_descriptor *ret) {
  const struct jvm_layout *layout = &reader->layout;
  const struct jvm_blob_header *header = &blob->header;
  uint64_t size = layout->descriptor.size;
  int64_t wanted = (int64_t)(pc - header->code);
  uint64_t first = header->descriptors.start;
  uint64_t count = span_size(header->descriptors) / size;
  while (count > DESCRIPTOR_WINDOW / size) {
    uint64_t half = count / 2;
    uint64_t last_of_half = first + (half - 1) * size;
    int32_t offset;
    int error = process_memory_read(&reader->memory, last_of_half + layout->descriptor.pc, &offset,
                                    sizeof offset);
    if (error < 0)
      return error;
    if (offset < wanted) {
      first += half * size;
      count -= half;
    } else {
      count = half;
    }
  }
  uint8_t window[DESCRIPTOR_WINDOW];
  if (LARGER(layout->descriptor.pc, layout->descriptor.scope) + sizeof(int32_t) > size)
    return -EBADMSG;
  int error = process_memory_read(&reader->memory, first, window, count * size);
  if (error < 0)
    return error;
  *ret = (struct jvm_descriptor){0};
  for (const uint8_t *entry = window; entry < window + count * size; entry += size) {
    int32_t offset = int_at(entry + layout->descriptor.pc);
    if (offset >= wanted) {
      ret->pc = header->code + (uint64_t)offset;
      ret->scope = (uint32_t)int_at(entry + layout->descriptor.scope);
      break;
    }
  }
  return 0;
}

/* UNSIGNED5: bytes from 192 up say that more follow, and each weighs 64 times the one before. Later
 * releases than 17 avoid zero bytes by adding one to each (share/utilities/unsigned5.hpp). */
static uint32_t take_number(struct cursor *cursor, uint32_t version) {
  uint32_t bias = version > 17 ? 1 : 0;
  uint32_t sum = 0;
  for (unsigned i = 0; i < NUMBER_BYTES_MAX; i++) {
    uint8_t byte;
    cursor_copy(cursor, &byte, sizeof byte);
    sum += (byte - bias) << 6 * i;
    if (byte < 192)
      break;
  }
  return sum;
}

/* An nmethod's methods outlive it, so any sighting since its own is good. */
static uint32_t name_in_metadata(struct jvm_reader *reader, const struct jvm_blob *blob,
                                 uint32_t number) {
  if (number == 0 || number > span_size(blob->header.metadata) / sizeof(uint64_t))
    return JVM_NO_NAME;
  uint64_t slot = blob->header.metadata.start + (number - 1) * sizeof(uint64_t);
  uint64_t address = jvm_read_number(&reader->memory, slot, sizeof address);
  struct recency recency = {.since_ns = blob->tenure.first_seen_ns};
  const struct jvm_method *method = jvm_method_at(reader, address, recency);
  return method ? method->name : JVM_NO_NAME;
}

int jvm_scope_names(struct jvm_reader *reader, const struct jvm_blob *blob, uint32_t scope,
                    uint32_t ret[JVM_INLINED_MAX]) {
  uint64_t size = span_size(blob->header.scopes);
  int count = 0;
  while (scope != 0) {
    if (scope >= size || count == JVM_INLINED_MAX - 1)
      return -EBADMSG;
    uint8_t bytes[2 * NUMBER_BYTES_MAX];
    struct cursor cursor = cursor_over(bytes, SMALLER(sizeof bytes, size - scope));
    int error =
        process_memory_read(&reader->memory, blob->header.scopes.start + scope, bytes, cursor.left);
    if (error < 0)
      return error;
    scope = take_number(&cursor, reader->layout.version);
    uint32_t method_number = take_number(&cursor, reader->layout.version);
    if (scope == 0)
      break; /* the outermost is the nmethod's own */
    ret[count] = cursor.overrun ? JVM_NO_NAME : name_in_metadata(reader, blob, method_number);
    if (ret[count] == JVM_NO_NAME)
      return -EBADMSG;
    count++;
  }
  ret[count] = blob->name;
  return count + 1;
}
