/* The code cache. Everything that the JVM generates lies in a blob: one for the interpreter, one
 * for each compilation of a method (an nmethod), and many for stubs. */
#pragma once

#include "runtimes/jvm/reader.h"
#include "runtimes/jvm/tenure.h"

enum jvm_blob_kind {
  JVM_BLOB_NMETHOD,
  JVM_BLOB_INTERPRETER,
  JVM_BLOB_DISPATCH, /* picks a virtual call's method and jumps to it */
  JVM_BLOB_ADAPTER,
  JVM_BLOB_STUB,
};

struct jvm_span {
  uint64_t start, end;
};

/* All that does not change while a blob lives. It has no padding, and is compared whole. */
struct jvm_blob_header {
  struct jvm_span extent;
  uint64_t title;      /* the address of its name */
  uint64_t frame_size; /* in bytes, with the return address; 0 if the JVM does not say */
  /* The rest is an nmethod's. */
  uint64_t compile_id, method;
  uint64_t code, stubs;
  uint64_t deopt_handler, deopt_mh_handler, original_pc_offset;
  struct jvm_span descriptors, scopes, metadata;
};

struct jvm_blob {
  enum jvm_blob_kind kind;
  uint32_t name; /* of its method, or the JVM's own for a stub */
  struct tenure tenure;
  struct jvm_site *sites; /* a list */
  struct jvm_blob_header header;
};

static inline bool jvm_span_holds(struct jvm_span span, uint64_t address) {
  return address >= span.start && address < span.end;
}

/* The blob that holds `address`, read again unless it was seen recently; NULL if none. It lasts
 * until the next call. */
struct jvm_blob *jvm_blob_at(struct jvm_reader *reader, uint64_t address, struct recency recency);
void jvm_blobs_clear(struct jvm_reader *reader);
