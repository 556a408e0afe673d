#include "runtimes/python/chain.h"

#include "base/cursor.h"

#include <stdlib.h>

struct chain *chain_copy(const struct chain *chain) {
  struct chain *copy = malloc(sizeof *chain + chain->size);
  return copy ? memcpy(copy, chain, sizeof *chain + chain->size) : NULL;
}

static bool is_valid(struct link_text text, size_t size_max) {
  return (text.width == 1 || text.width == 2 || text.width == 4) && text.size <= size_max &&
         (text.size & (text.width - 1)) == 0;
}

bool chain_next(struct chain_cursor *cursor) {
  const struct chain *chain = cursor->chain;
  struct cursor bytes = cursor_over(chain->links + cursor->offset, chain->size - cursor->offset);
  struct link link;
  cursor_copy(&bytes, &link, sizeof link);
  const uint8_t *name = cursor_take(&bytes, chain_padded(link.name.size), 1);
  const uint8_t *file = cursor_take(&bytes, chain_padded(link.file.size), 1);
  if (bytes.overrun || link.kind > LINK_ANCHOR)
    return false;
  if (!link.file.width) {
    link.file = cursor->link.file;
    file = cursor->file;
  }
  if (link.kind == LINK_FUNCTION &&
      !(is_valid(link.name, CHAIN_NAME_BYTES_MAX) && is_valid(link.file, CHAIN_FILE_BYTES_MAX)))
    return false;
  *cursor = (struct chain_cursor){chain, chain->size - (uint32_t)bytes.left, link, name, file};
  return true;
}

static uint32_t character_at(const uint8_t *text, size_t width) {
  if (width == 1)
    return *text;
  struct cursor bytes = cursor_over(text, width);
  return width == 2 ? cursor_u16(&bytes) : cursor_u32(&bytes);
}

/* The C library encodes only for a locale, which a host or container may not have. */
static char *put_utf8(char *out, uint32_t character) {
  static const uint8_t first_bytes[] = {0x00, 0xc0, 0xe0, 0xf0};
  bool surrogate = character >= 0xd800 && character <= 0xdfff;
  if (character < ' ' || surrogate || character > 0x10ffff)
    character = '?';
  int following = 0;
  if (character >= 0x10000)
    following = 3;
  else if (character >= 0x800)
    following = 2;
  else if (character >= 0x80)
    following = 1;
  *out++ = (char)(first_bytes[following] | character >> 6 * following);
  while (following-- > 0)
    *out++ = (char)(0x80 | (character >> 6 * following & 0x3f));
  return out;
}

/* Eight bytes at a time: subtracting a space sets the top bit of a control character. */
static bool is_plain_ascii(const uint8_t *text, size_t size) {
  const uint64_t ones = UINT64_MAX / 0xff;
  uint64_t top_bits = 0;
  size_t at = 0;
  for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, text + at, sizeof word);
    top_bits |= word | (word - ' ' * ones);
  }
  for (; at < size; at++)
    top_bits |= text[at] | (uint8_t)(text[at] - ' ');
  return !(top_bits & 0x80 * ones);
}

static char *put_text(char *out, const uint8_t *text, size_t size, size_t width) {
  if (width == 1 && is_plain_ascii(text, size))
    return mempcpy(out, text, size);
  for (size_t i = 0; i < size; i += width)
    out = put_utf8(out, character_at(text + i, width));
  return out;
}

/* The offset of a path's last part. */
static size_t find_base_name(const uint8_t *path, size_t size, size_t width) {
  if (width == 1) {
    const uint8_t *slash = memrchr(path, '/', size);
    return slash ? (size_t)(slash + 1 - path) : 0;
  }
  while (size > 0 && character_at(path + size - width, width) != '/')
    size -= width;
  return size;
}

size_t chain_label(const struct chain_cursor *cursor, char ret[CHAIN_LABEL_BYTES]) {
  struct link_text name = cursor->link.name, file = cursor->link.file;
  char *out = put_text(ret, cursor->name, name.size, name.width);
  if (name.size == CHAIN_NAME_BYTES_MAX)
    out = stpcpy(out, "...");
  out = stpcpy(out, " (");
  size_t start = find_base_name(cursor->file, file.size, file.width);
  if (start == 0 && file.size == CHAIN_FILE_BYTES_MAX)
    out = stpcpy(out, "...");
  out = put_text(out, cursor->file + start, file.size - start, file.width);
  return (size_t)(stpcpy(out, ")") - ret);
}
