/* One thread's Python frames at one moment, innermost first, with the text of their names. The
 * names are copied with the frames, so a code object that is freed or replaced a moment later
 * changes nothing. The kernel's side includes this header too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CHAIN_LINKS_MAX 256
#define CHAIN_BYTES_MAX 16000
#define CHAIN_NAME_BYTES_MAX 192
#define CHAIN_FILE_BYTES_MAX 64
/* For "name (file)" in UTF-8, where a byte of Latin-1 takes two. */
#define CHAIN_LABEL_BYTES (2 * (CHAIN_NAME_BYTES_MAX + CHAIN_FILE_BYTES_MAX) + 16)

enum link_kind {
  LINK_FUNCTION, /* a frame; `address` is its code object */
  LINK_UNREAD,   /* the same, but its names lay in a page that was not present */
  /* The frames before it, back to the last anchor, were run by the call of the interpreter whose
   * native frame holds `address`. */
  LINK_ANCHOR,
};

/* Describes characters that follow the link, padded to 8 bytes. */
struct link_text {
  uint8_t size;  /* in bytes */
  uint8_t width; /* of a character, 1, 2 or 4; 0 when the text is left out */
};

struct link {
  uint64_t address;
  uint16_t stamp; /* from the code object, to tell it from a later one; 0 when unknown */
  uint8_t kind;
  uint8_t unused;
  struct link_text name; /* the start of co_qualname */
  struct link_text file; /* the end of co_filename; left out when it is the last function's */
};

struct chain {
  uint32_t size; /* of `links` */
  uint32_t cut;  /* 1 when outer frames are missing */
  uint8_t links[];
};

static inline uint32_t chain_padded(uint32_t size) {
  return (size + 7) & ~7U;
}

/* NULL when memory is short. */
struct chain *chain_copy(const struct chain *chain);

/* Steps through a chain's links, trusting none of its bytes. */
struct chain_cursor {
  const struct chain *chain;
  uint32_t offset;
  struct link link; /* the current one, whose `file` is never left out */
  const uint8_t *name, *file;
};

static inline struct chain_cursor chain_begin(const struct chain *chain) {
  return (struct chain_cursor){.chain = chain};
}

/* False at the end, and at a link that is malformed. */
bool chain_next(struct chain_cursor *cursor);
/* Writes "qualified_name (file.py)" for the current LINK_FUNCTION, and returns its length. */
size_t chain_label(const struct chain_cursor *cursor, char ret[CHAIN_LABEL_BYTES]);
