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

void intern_init(struct intern *intern, size_t value_size, size_t max_bytes);
/* Leaves it empty and usable. */
void intern_deinit(struct intern *intern);
/* Returns 1 for a new key, 0 for a known one, -ENOSPC past `max_bytes`, or -ENOMEM. */
int intern_add(struct intern *intern, const void *key, size_t size, uint32_t *ret);
bool intern_find(const struct intern *intern, const void *key, size_t size, uint32_t *ret);
/* Keys are 8-byte aligned and followed by a NUL. `ret_size` is optional. */
const void *intern_key(const struct intern *intern, uint32_t id, size_t *ret_size);
void *intern_value(const struct intern *intern, uint32_t id);
size_t intern_bytes(const struct intern *intern);
/* Whether all the keys of `from` are sure to fit under the cap of `into`. */
bool intern_has_room(const struct intern *into, const struct intern *from);
