/* Buffered reading of a file or a pipe. Calls return -ENODATA when the input ends too soon. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct input {
  int fd;
  bool seekable, owns_fd;
  uint64_t size;        /* 0 for a pipe */
  uint64_t position;    /* of the next byte to be seen */
  uint64_t modified_ns; /* wall clock: nothing in the input was written later */
  uint8_t *buffer;
  size_t start, end; /* the bytes from `position` on that the buffer holds */
  size_t read_ahead;
};

/* `fd` is borrowed. */
int input_init(struct input *input, int fd);
void input_deinit(struct input *input);

/* Shows the next `size` bytes, at most RECORD_SIZE_MAX, until the next peek or skip. */
int input_peek(struct input *input, size_t size, const uint8_t **ret);
int input_skip(struct input *input, uint64_t size);
/* Whether bytes have been read that are not yet skipped. */
bool input_has_leftover(const struct input *input);

/* Copies a pipe, of which nothing has been skipped, to a nameless file in `directory`. */
int input_make_seekable(struct input *input, const char *directory);
/* For a seekable input. It leaves the position and what a peek showed alone. */
int input_read_at(const struct input *input, uint64_t offset, void *ret, size_t size);
