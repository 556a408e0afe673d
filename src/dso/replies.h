/* Checks what the symbolizer answered. A file may have taken it over, so nothing in a reply is used
 * before it has been through here. Each check returns 0 or -EBADMSG. */
#pragma once

#include "base/cursor.h"
#include "symbolizer/protocol.h"

int reply_read_description(const void *bytes, size_t size, struct file_description *ret);
int reply_read_source_description(const void *bytes, size_t size, struct source_description *ret);
int reply_read_bolt_description(const void *bytes, size_t size, struct bolt_description *ret);

/* The rows of one page. They point into the reply. */
struct rows {
  const struct rule *rules;
  const struct row *rows;
  size_t count;
};

/* `bytes` is aligned as malloc aligns. */
int reply_read_rows(const void *bytes, size_t size, struct rows *ret);
const struct rule *rows_find(const struct rows *rows, uint16_t offset);

struct named_frame {
  const char *function;    /* never empty */
  const char *source_file; /* empty when unknown */
  uint32_t line;
};

struct named_address {
  struct address_name header;
  struct named_frame frames[FRAMES_PER_ADDRESS_MAX]; /* their text points into the reply */
};

/* Takes the next address of a reply to REQUEST_NAMES or REQUEST_SOURCE. */
int reply_read_name(struct cursor *reply, struct named_address *ret);

struct bolt_name {
  uint64_t start;
  const char *name; /* points into the reply; empty when unknown */
};

/* Takes the answer about `address` from a reply to REQUEST_BOLT_NAMES. */
int reply_read_bolt_name(struct cursor *reply, uint64_t address, struct bolt_name *ret);
