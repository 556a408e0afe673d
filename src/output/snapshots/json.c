#include "output/snapshots/json.h"

#include "base/util.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define BLOCK_ALIGNMENT _Alignof(max_align_t)

static void *arena_allocate(void *context, size_t size) {
  struct json_arena *arena = context;
  size_t padded = (size + BLOCK_ALIGNMENT - 1) & ~(BLOCK_ALIGNMENT - 1);
  if (padded > arena->size - arena->used)
    return NULL;
  arena->used += padded;
  return arena->bytes + arena->used - padded;
}

/* Sizes are not kept: whatever lies between the old block and the new one covers the old. */
static void *arena_resize(void *context, void *block, size_t size) {
  uint8_t *moved = arena_allocate(context, size);
  if (moved && block)
    memcpy(moved, block, SMALLER(size, (size_t)(moved - (uint8_t *)block)));
  return moved;
}

static void arena_release(void *context, void *block) {
  (void)context;
  (void)block;
}

yajl_alloc_funcs json_arena_functions(struct json_arena *arena) {
  return (yajl_alloc_funcs){arena_allocate, arena_resize, arena_release, arena};
}

yajl_gen json_writer_init(struct json_writer *writer, yajl_print_t print, void *context) {
  writer->arena = (struct json_arena){(uint8_t *)writer->storage, sizeof writer->storage, 0};
  yajl_alloc_funcs functions = json_arena_functions(&writer->arena);
  yajl_gen json = yajl_gen_alloc(&functions);
  yajl_gen_config(json, yajl_gen_print_callback, print, context);
  return json;
}

void json_string(yajl_gen json, const char *text) {
  yajl_gen_string(json, (const unsigned char *)text, strlen(text));
}

/* yajl's own is signed, and its sprintf would be most of the cost of a snapshot. */
void json_integer(yajl_gen json, uint64_t value) {
  char digits[20];
  size_t first = sizeof digits;
  do {
    digits[--first] = (char)('0' + value % 10);
    value /= 10;
  } while (value);
  yajl_gen_number(json, digits + first, sizeof digits - first);
}

void json_real(yajl_gen json, double value, int digits) {
  char text[32];
  if (isfinite(value))
    yajl_gen_number(json, text, (size_t)snprintf(text, sizeof text, "%.*g", digits, value));
  else
    yajl_gen_null(json);
}

void json_member_string(yajl_gen json, const char *key, const char *text) {
  json_string(json, key);
  json_string(json, text);
}

void json_member_integer(yajl_gen json, const char *key, uint64_t value) {
  json_string(json, key);
  json_integer(json, value);
}

void json_member_open_array(yajl_gen json, const char *key) {
  json_string(json, key);
  yajl_gen_array_open(json);
}

void json_member_open_map(yajl_gen json, const char *key) {
  json_string(json, key);
  yajl_gen_map_open(json);
}
