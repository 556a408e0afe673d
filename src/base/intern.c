#include "base/intern.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/util.h"

#include <errno.h>
#include <string.h>

/* The value follows, then the key, each padded to 8 bytes. */
struct entry {
  size_t key_size;
};

/* The hash is kept here so that a search touches no entry but the one that it finds. */
struct intern_slot {
  uint32_t hash;
  uint32_t number; /* id + 1, or 0 */
};

static size_t padded(size_t size) {
  return (size + 7) & ~(size_t)7;
}

static struct entry *entry_of(const struct intern *intern, uint32_t id) {
  return (struct entry *)(intern->entries + intern->offsets[id]);
}

void intern_init(struct intern *intern, size_t value_size, size_t max_bytes) {
  *intern = (struct intern){.value_size = padded(value_size),
                            .max_bytes = SMALLER(max_bytes, (size_t)UINT32_MAX)};
}

void intern_deinit(struct intern *intern) {
  free(intern->entries);
  free(intern->offsets);
  free(intern->slots);
  intern_init(intern, intern->value_size, intern->max_bytes);
}

void *intern_value(const struct intern *intern, uint32_t id) {
  return entry_of(intern, id) + 1;
}

const void *intern_key(const struct intern *intern, uint32_t id, size_t *ret_size) {
  if (ret_size)
    *ret_size = entry_of(intern, id)->key_size;
  return (const uint8_t *)intern_value(intern, id) + intern->value_size;
}

size_t intern_bytes(const struct intern *intern) {
  return intern->entries_size + intern->count * sizeof *intern->offsets +
         intern->slot_count * sizeof *intern->slots;
}

static bool find(const struct intern *intern, uint32_t hash, const void *key, size_t size,
                 uint32_t *ret) {
  if (!intern->slot_count)
    return false;
  size_t mask = intern->slot_count - 1;
  for (size_t at = hash & mask; intern->slots[at].number; at = (at + 1) & mask) {
    uint32_t id = intern->slots[at].number - 1;
    if (intern->slots[at].hash == hash && entry_of(intern, id)->key_size == size &&
        memcmp(intern_key(intern, id, NULL), key, size) == 0) {
      *ret = id;
      return true;
    }
  }
  return false;
}

bool intern_find(const struct intern *intern, const void *key, size_t size, uint32_t *ret) {
  return find(intern, (uint32_t)hash_bytes(key, size), key, size, ret);
}

static void place(struct intern *intern, struct intern_slot slot) {
  size_t mask = intern->slot_count - 1, at = slot.hash & mask;
  while (intern->slots[at].number)
    at = (at + 1) & mask;
  intern->slots[at] = slot;
}

static int grow_slots(struct intern *intern) {
  size_t old_count = intern->slot_count, count = old_count ? old_count * 2 : 32;
  struct intern_slot *old = intern->slots, *slots = calloc(count, sizeof *slots);
  if (!slots)
    return -ENOMEM;
  intern->slots = slots;
  intern->slot_count = count;
  for (size_t i = 0; i < old_count; i++)
    if (old[i].number)
      place(intern, old[i]);
  free(old);
  return 0;
}

int intern_add(struct intern *intern, const void *key, size_t size, uint32_t *ret) {
  uint32_t hash = (uint32_t)hash_bytes(key, size);
  if (find(intern, hash, key, size, ret))
    return 0;
  size_t entry_size = sizeof(struct entry) + intern->value_size + padded(size + 1);
  if (intern_bytes(intern) + entry_size > intern->max_bytes)
    return -ENOSPC;
  if (array_reserve(&intern->entries, &intern->entries_capacity, intern->entries_size + entry_size,
                    1) < 0 ||
      array_reserve(&intern->offsets, &intern->offsets_capacity, intern->count + 1,
                    sizeof *intern->offsets) < 0 ||
      (intern->count * 2 >= intern->slot_count && grow_slots(intern) < 0))
    return -ENOMEM;

  uint32_t id = (uint32_t)intern->count++;
  intern->offsets[id] = (uint32_t)intern->entries_size;
  intern->entries_size += entry_size;
  struct entry *entry = memset(entry_of(intern, id), 0, entry_size);
  *entry = (struct entry){size};
  memcpy((uint8_t *)(entry + 1) + intern->value_size, key, size);
  place(intern, (struct intern_slot){hash, id + 1});
  *ret = id;
  return 1;
}

bool intern_has_room(const struct intern *into, const struct intern *from) {
  /* An entry has an offset and up to four slots. The margin exceeds any one entry, so that a table
   * that has already had to refuse one never counts as fitting. */
  size_t index_size = sizeof *into->offsets + 4 * sizeof *into->slots, margin = 32 * KIB;
  size_t index_bytes = (into->count + from->count) * index_size;
  return into->entries_size + from->entries_size + index_bytes + margin <= into->max_bytes;
}
