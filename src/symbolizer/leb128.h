/* DWARF's numbers of variable length, read with a cursor. */
#pragma once

#include "base/cursor.h"

static inline uint8_t cursor_u8(struct cursor *cursor) {
  const uint8_t *byte = cursor_take(cursor, 1, 1);
  return byte ? *byte : 0;
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    uint8_t byte = cursor_u8(cursor);
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte & 0x80)
      continue;
    if (is_signed && (byte & 0x40) && shift + 7 < 64)
      value |= UINT64_MAX << (shift + 7);
    return value;
  }
  cursor->overrun = true;
  return 0;
}

static inline uint64_t cursor_uleb128(struct cursor *cursor) {
  return cursor_leb128(cursor, false);
}

/* In two's complement, so that sums and products wrap round and do not overflow. */
static inline uint64_t cursor_sleb128(struct cursor *cursor) {
  return cursor_leb128(cursor, true);
}
