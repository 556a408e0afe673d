/* Bounds-checked reading of untrusted bytes in native byte order. A read past the end yields zero
 * or NULL and sets `overrun` for good, so a decoder checks once, after its last read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
  const uint8_t *at;
  size_t left;
  bool overrun;
};

/* Over NULL it is empty, but `at` is still an address: not even 0 may be added to NULL. */
static inline struct cursor cursor_over(const void *bytes, size_t size) {
  if (!bytes)
    return (struct cursor){.at = (const uint8_t *)""};
  return (struct cursor){.at = bytes, .left = size};
}

/* Steps over `count` items and returns where they start. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t count, size_t item_size) {
  size_t size;
  if (cursor->overrun || __builtin_mul_overflow(count, item_size, &size) || size > cursor->left) {
    cursor->overrun = true;
    return NULL;
  }
  const uint8_t *start = cursor->at;
  cursor->at += size;
  cursor->left -= size;
  return start;
}

static inline void cursor_copy(struct cursor *cursor, void *ret, size_t size) {
  const void *bytes = cursor_take(cursor, size, 1);
  if (bytes)
    memcpy(ret, bytes, size);
  else
    memset(ret, 0, size);
}

static inline uint16_t cursor_u16(struct cursor *cursor) {
  uint16_t value;
  cursor_copy(cursor, &value, sizeof value);
  return value;
}

static inline uint32_t cursor_u32(struct cursor *cursor) {
  uint32_t value;
  cursor_copy(cursor, &value, sizeof value);
  return value;
}

static inline uint64_t cursor_u64(struct cursor *cursor) {
  uint64_t value;
  cursor_copy(cursor, &value, sizeof value);
  return value;
}

/* Steps over a string and its NUL, which must lie within the bounds. */
static inline const char *cursor_string(struct cursor *cursor) {
  size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
  return cursor_take(cursor, length + 1, 1);
}
