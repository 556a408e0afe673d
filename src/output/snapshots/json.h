/* yajl, made safe for a daemon: it never checks an allocation, so it gets memory that is already
 * ours. Also shorthands for what snapshots and reports write. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <yajl/yajl_gen.h>

/* Hands out `size` bytes, aligned as malloc's are, and takes none back. Its user bounds what yajl
 * can ask for. */
struct json_arena {
  uint8_t *bytes;
  size_t size, used;
};

yajl_alloc_funcs json_arena_functions(struct json_arena *arena);

/* Needs no release, and must not move. */
struct json_writer {
  struct json_arena arena;
  max_align_t storage[4096 / sizeof(max_align_t)];
};

/* Returns the generator, which passes its text to `print` as it goes. */
yajl_gen json_writer_init(struct json_writer *writer, yajl_print_t print, void *context);

/* A key or a value, in valid UTF-8. */
void json_string(yajl_gen json, const char *text);
void json_integer(yajl_gen json, uint64_t value);
/* null for what is not finite. 17 digits lose nothing. */
void json_real(yajl_gen json, double value, int digits);

void json_member_string(yajl_gen json, const char *key, const char *text);
void json_member_integer(yajl_gen json, const char *key, uint64_t value);
void json_member_open_array(yajl_gen json, const char *key);
void json_member_open_map(yajl_gen json, const char *key);
