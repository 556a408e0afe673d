#include "base/intern.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/util.h"

#include <errno.h>
#include <string.h>

/* The hash is kept here so that a search touches no entry but the one that it finds. */
struct intern_slot {
  uint32_t hash;
  uint32_t position; /* the entry's offset + 1, or 0 */
};

static size_t padded(size_t size) {
  return (size + 7) & ~(size_t)7;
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

void intern_clear(struct intern *intern) {
  /* Slots count against the cap, so those of a burst are given back. */
  if (intern->count * 16 < intern->slot_count)
    intern_deinit(intern);
  if (intern->slots)
    memset(intern->slots, 0, intern->slot_count * sizeof *intern->slots);
  intern->count = 0;
  intern->entries_size = 0;
}

size_t intern_bytes(const struct intern *intern) {
  return intern->entries_size + intern->count * sizeof *intern->offsets +
         intern->slot_count * sizeof *intern->slots;
}

static inline bool find(const struct intern *intern, uint32_t hash, const void *key, size_t size,
                        uint32_t *ret) {
  if (!intern->slot_count)
    return false;
  size_t mask = intern->slot_count - 1;
  for (size_t at = hash & mask; intern->slots[at].position; at = (at + 1) & mask) {
    if (intern->slots[at].hash != hash)
      continue;
    const struct intern_entry *entry =
        (const void *)(intern->entries + intern->slots[at].position - 1);
    if (entry->key_size == size &&
        memcmp((const uint8_t *)(entry + 1) + intern->value_size, key, size) == 0) {
      *ret = entry->id;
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
  while (intern->slots[at].position)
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
    if (old[i].position)
      place(intern, old[i]);
  free(old);
  return 0;
}

static int append(struct intern *intern, uint32_t hash, const void *key, size_t size,
                  uint32_t *ret) {
  size_t entry_size = sizeof(struct intern_entry) + intern->value_size + padded(size + 1);
  if (intern_bytes(intern) + entry_size > intern->max_bytes)
    return -ENOSPC;
  if (array_reserve(&intern->entries, &intern->entries_capacity, intern->entries_size + entry_size,
                    1) < 0 ||
      array_reserve(&intern->offsets, &intern->offsets_capacity, intern->count + 1,
                    sizeof *intern->offsets) < 0 ||
      (intern->count * 2 >= intern->slot_count && grow_slots(intern) < 0))
    return -ENOMEM;

  uint32_t id = (uint32_t)intern->count++;
  uint32_t offset = (uint32_t)intern->entries_size;
  intern->offsets[id] = offset;
  intern->entries_size += entry_size;
  struct intern_entry *entry = memset(intern->entries + offset, 0, entry_size);
  *entry = (struct intern_entry){(uint32_t)size, id};
  memcpy((uint8_t *)(entry + 1) + intern->value_size, key, size);
  place(intern, (struct intern_slot){hash, offset + 1});
  *ret = id;
  return 1;
}

int intern_add(struct intern *intern, const void *key, size_t size, uint32_t *ret) {
  uint32_t hash = (uint32_t)hash_bytes(key, size);
  return find(intern, hash, key, size, ret) ? 0 : append(intern, hash, key, size, ret);
}

static void prefetch(const struct intern *intern, const uint32_t *hashes, size_t count) {
  size_t mask = intern->slot_count - 1;
  for (size_t i = 0; i < count; i++)
    __builtin_prefetch(&intern->slots[hashes[i] & mask]);
  for (size_t i = 0; i < count; i++) {
    const struct intern_slot *slot = &intern->slots[hashes[i] & mask];
    if (slot->hash != hashes[i])
      slot = &intern->slots[(hashes[i] + 1) & mask];
    __builtin_prefetch(intern->entries + slot->position);
  }
}

int intern_add_batch(struct intern *intern, const struct intern_request *requests, size_t count,
                     uint32_t *ret) {
  uint32_t hashes[INTERN_BATCH_MAX];
  for (size_t i = 0; i < count; i++)
    hashes[i] = requests[i].key ? (uint32_t)hash_bytes(requests[i].key, requests[i].size) : 0;
  if (intern->count)
    prefetch(intern, hashes, count);
  int error = 0;
  for (size_t i = 0; i < count; i++) {
    struct intern_request request = requests[i];
    ret[i] = INTERN_NO_ID;
    if (request.key && !find(intern, hashes[i], request.key, request.size, &ret[i]) &&
        append(intern, hashes[i], request.key, request.size, &ret[i]) == -ENOMEM)
      error = -ENOMEM;
  }
  return error;
}

static bool has_room(const struct intern *intern, size_t count, size_t entries_size) {
  /* An entry has an offset and up to four slots. The margin exceeds any one entry, so that a table
   * that has already had to refuse one never counts as fitting. */
  size_t index_size = sizeof *intern->offsets + 4 * sizeof *intern->slots, margin = 32 * KIB;
  size_t index_bytes = (intern->count + count) * index_size;
  return intern->entries_size + entries_size + index_bytes + margin <= intern->max_bytes;
}

bool intern_has_room(const struct intern *into, const struct intern *from) {
  return has_room(into, from->count, from->entries_size);
}

bool intern_has_room_for(const struct intern *intern, size_t count, size_t key_bytes) {
  size_t overhead = sizeof(struct intern_entry) + intern->value_size + padded(1);
  return has_room(intern, count, count * overhead + key_bytes);
}
