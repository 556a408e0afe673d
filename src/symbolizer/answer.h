/* The bytes of a reply while it is being put together. A failure is kept in `error`, so that a
 * writer checks once, at the end. */
#pragma once

#include "symbolizer/protocol.h"

/* All zero is empty. */
struct answer {
  uint8_t *bytes;
  size_t size, capacity;
  int error;
  bool damaged;
};

void answer_deinit(struct answer *answer);
void answer_add(struct answer *answer, const void *bytes, size_t size);
/* Fills in a header, once what follows it is known. */
void answer_replace(struct answer *answer, size_t offset, const void *bytes, size_t size);
/* One frame of a struct address_name. */
void answer_add_frame(struct answer *answer, const char *function, const char *source_file,
                      uint32_t line);
