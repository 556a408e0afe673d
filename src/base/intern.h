/* Gives each distinct byte string a dense id (0, 1, ...) and a zeroed value of fixed size.
 * Entries are never removed. Pointers to keys and values last until the next add. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct intern {
  size_t count;
  size_t value_size, max_bytes;
  uint8_t *entries;
  size_t entries_size, entries_capacity;
  uint32_t *offsets; /* by id */
  size_t offsets_capacity;
  struct intern_slot *slots;
  size_t slot_count;
};

/* The value follows it, then the key, each padded to 8 bytes. */
struct intern_entry {
  uint32_t key_size, id;
};

#define INTERN_BATCH_MAX 32
#define INTERN_NO_ID UINT32_MAX

struct intern_request {
  const void *key; /* NULL asks for nothing */
  size_t size;
};

void intern_init(struct intern *intern, size_t value_size, size_t max_bytes);
/* Leaves it empty and usable. */
void intern_deinit(struct intern *intern);
/* The same, but keeps its memory. */
void intern_clear(struct intern *intern);
/* Returns 1 for a new key, 0 for a known one, -ENOSPC past `max_bytes`, or -ENOMEM. */
int intern_add(struct intern *intern, const void *key, size_t size, uint32_t *ret);
/* Adds up to INTERN_BATCH_MAX keys in order, and waits for their cache misses together. A key that
 * is not added gets INTERN_NO_ID. Fails with -ENOMEM alone. */
int intern_add_batch(struct intern *intern, const struct intern_request *requests, size_t count,
                     uint32_t *ret);
bool intern_find(const struct intern *intern, const void *key, size_t size, uint32_t *ret);
size_t intern_bytes(const struct intern *intern);
/* Whether all the keys of `from` are sure to fit under the cap of `into`. */
bool intern_has_room(const struct intern *into, const struct intern *from);
/* The same for `count` keys of `key_bytes` in all. */
bool intern_has_room_for(const struct intern *intern, size_t count, size_t key_bytes);

static inline void *intern_value(const struct intern *intern, uint32_t id) {
  return intern->entries + intern->offsets[id] + sizeof(struct intern_entry);
}

/* Keys are 8-byte aligned and followed by a NUL. `ret_size` is optional. */
static inline const void *intern_key(const struct intern *intern, uint32_t id, size_t *ret_size) {
  const struct intern_entry *entry = (const void *)(intern->entries + intern->offsets[id]);
  if (ret_size)
    *ret_size = entry->key_size;
  return (const uint8_t *)(entry + 1) + intern->value_size;
}
