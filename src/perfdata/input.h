/* Reads a pipe through a buffer and a file through a mapping, since unwinding looks at little of
 * a sample's stack and copying it all would cost more than everything else. A file that shrinks
 * meanwhile raises SIGBUS. Calls return -ENODATA when the input ends too soon. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INPUT_PEEK_MAX ((size_t)256 * 1024)

struct capture_input {
  int fd;
  bool mapped;
  uint64_t size;                         /* 0 for a pipe */
  uint64_t position;                     /* of the next byte to be seen */
  uint64_t modified_ns;                  /* wall clock: nothing in the input was written later */
  uint8_t *bytes;                        /* the mapping or the buffer */
  size_t start, end;                     /* the part of them from `position` on */
  size_t used_size, used_low, used_high; /* of the mapping, since its pages were last let go */
};

/* `fd` is borrowed. */
int input_init(struct capture_input *input, int fd);
void input_deinit(struct capture_input *input);

/* Shows the next `size` bytes, at most INPUT_PEEK_MAX. Those of a pipe last until the next peek
 * or skip. */
int input_peek(struct capture_input *input, size_t size, const uint8_t **ret);
int input_skip(struct capture_input *input, uint64_t size);
/* Whether bytes have been read that are not yet skipped. */
bool input_has_leftover(const struct capture_input *input);

/* Copies a pipe, of which nothing has been skipped, to a nameless file in `directory`, and maps
 * that. */
int input_map_copy(struct capture_input *input, const char *directory);
/* Says that mapped bytes are about to be read, which keeps the pages in memory few. */
void input_use(struct capture_input *input, const uint8_t *bytes, size_t size);
