/* The binary form of a profile's texts and stacks, which docs/formats.md lays out.
 *
 * Writing and merging snapshots is a large part of the plugin's cost, so the form needs no sorting
 * and no hashing. A frame is defined where it is first used. A stack is written from its leaf up to
 * the first frame whose callers are the same as when that frame was last written. */
#pragma once

#include "output/snapshots/tables.h"

/* All zero is empty. The caller frees `bytes`, even after a failure. */
struct packed {
  uint8_t *bytes;
  size_t size, capacity;
  size_t texts_size; /* of the first part, which compresses best on its own */
};

int packed_write(const struct profile *profile, struct packed *packed);
/* `tables` has its events already. Fails as tables_add_frame does. */
int packed_read(const void *bytes, size_t size, struct stack_tables *tables);
