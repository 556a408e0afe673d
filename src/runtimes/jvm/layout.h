/* Where HotSpot keeps what we read. A JVM lists the offsets of its own C++ fields, the addresses
 * of its statics and the sizes of its types in the exported tables that its debugger uses
 * (share/runtime/vmStructs.cpp). What the fields mean changes between releases and is not listed,
 * so only releases whose source we follow are accepted. */
#pragma once

#include "kernel/process_memory.h"

#include <stdbool.h>

enum jvm_symbol {
  JVM_SYMBOL_FIELDS,
  JVM_SYMBOL_FIELD_STRIDE,
  JVM_SYMBOL_FIELD_TYPE_NAME,
  JVM_SYMBOL_FIELD_NAME,
  JVM_SYMBOL_FIELD_OFFSET,
  JVM_SYMBOL_FIELD_ADDRESS,
  JVM_SYMBOL_TYPES,
  JVM_SYMBOL_TYPE_STRIDE,
  JVM_SYMBOL_TYPE_NAME,
  JVM_SYMBOL_TYPE_SIZE,
  JVM_SYMBOL_COUNT,
};

/* Ends in NULL. */
extern const char *const jvm_symbol_names[JVM_SYMBOL_COUNT + 1];

/* No offset or size of a layout is above this, so any field can be taken from a `jvm_record`. */
#define JVM_OFFSET_MAX 504

struct jvm_layout {
  uint32_t version; /* 17 for 17.0.15 */
  struct {
    uint64_t version, heaps, call_stub_return;
  } statics;
  struct {
    uint64_t length, items;
  } array;
  struct {
    uint64_t memory, segment_map, log2_segment_size, space_start, space_end;
  } heap;
  struct {
    uint64_t size, used;
  } block;
  struct {
    uint64_t name, size, frame_size;
  } blob;
  struct {
    uint64_t method, compile_id, original_pc, stubs, descriptors;
    uint64_t code, deopt_handler, deopt_mh_handler, scopes; /* pointers; in 25, offsets */
    uint64_t metadata, dependencies;                        /* before 25 */
    uint64_t immutable_data, immutable_size, mutable_data, mutable_size, relocation_size; /* 25 */
  } nmethod;
  struct {
    uint64_t size, pc, scope;
  } descriptor;
  struct {
    uint64_t const_method, pool, name_index;
  } method;
  struct {
    uint64_t size, holder, cache, length;
  } pool;
  struct {
    uint64_t name;
  } klass;
  struct {
    uint64_t length, body;
  } symbol;
};

/* `symbols` holds an address for each name. -EAGAIN while the JVM is still starting; -ENOTSUP,
 * with `version` set where it was found, for a JVM that we cannot read. */
int jvm_layout_read(struct process_memory *memory, const uint64_t symbols[JVM_SYMBOL_COUNT],
                    struct jvm_layout *ret);

/* The start of one of the JVM's objects; zeros past what could be read. */
struct jvm_record {
  uint8_t bytes[JVM_OFFSET_MAX + sizeof(uint64_t)];
};

int jvm_record_read(struct process_memory *memory, uint64_t address, struct jvm_record *ret);
/* An unsigned field of `size` bytes. */
uint64_t jvm_record_field(const struct jvm_record *record, uint64_t offset, size_t size);
/* The same from the process; 0 if it cannot be read. */
uint64_t jvm_read_number(struct process_memory *memory, uint64_t address, size_t size);
