/* What is known about one JVM, and the way to learn more. Everything here may block on the
 * process's memory, and belongs to one thread at a time. */
#pragma once

#include "base/intern.h"
#include "base/table.h"
#include "runtimes/jvm/layout.h"

/* A code cache has one heap, or three when it is segmented. */
#define JVM_HEAPS_MAX 4
#define JVM_NO_NAME UINT32_MAX

struct jvm_heap {
  uint64_t start, end;
  uint64_t segment_map;
  unsigned log2_segment_size;
};

struct jvm_reader {
  struct process_memory memory;
  bool gone;       /* the process has ended, and only what is cached is left */
  uint64_t now_ns; /* no later than any read for the sample in hand */

  bool has_layout;
  struct jvm_layout layout;
  struct jvm_heap heaps[JVM_HEAPS_MAX];
  size_t heap_count;
  uint64_t call_stub_return; /* 0 until the JVM has started */

  struct intern names;
  struct table methods;    /* by the address of their Method */
  struct jvm_blob **blobs; /* in address order, without overlap */
  size_t blob_count, blob_capacity;
  struct table sites;
  size_t cached_bytes; /* of methods, blobs and sites */
  size_t max_bytes;
};

/* Takes over `memory`. The cache shrinks when it passes `max_bytes`. */
void jvm_reader_init(struct jvm_reader *reader, struct process_memory memory, size_t max_bytes);
void jvm_reader_deinit(struct jvm_reader *reader);

/* Call before each sample. Ends the life of every name, method, blob and site handed out so far,
 * and renews the budget of reads. Fails like jvm_layout_read(). */
int jvm_reader_prepare(struct jvm_reader *reader, const uint64_t symbols[JVM_SYMBOL_COUNT],
                       uint64_t now_ns);
/* Leaves the cache well below that size. It fills again with what still runs. */
void jvm_reader_shrink(struct jvm_reader *reader, size_t max_bytes);
size_t jvm_reader_bytes(const struct jvm_reader *reader);

/* NULL outside the code cache. */
const struct jvm_heap *jvm_reader_heap_at(const struct jvm_reader *reader, uint64_t address);
/* Like jvm_record_read(), and notices the end of the process. */
int jvm_reader_record(struct jvm_reader *reader, uint64_t address, struct jvm_record *ret);
/* JVM_NO_NAME for text that is empty, holds a control character or does not fit. */
uint32_t jvm_reader_add_name(struct jvm_reader *reader, const char *text);
const char *jvm_reader_name(const struct jvm_reader *reader, uint32_t name);
