#include "base/table.h"

#include "base/hash.h"

#include <errno.h>
#include <stdlib.h>

static size_t home_of(const struct table *table, uint64_t key) {
  return hash_u64(key) & (table->capacity - 1);
}

/* The slot that holds `key`, or the free one where it would go. */
static struct table_slot *slot_for(const struct table *table, uint64_t key) {
  size_t at = home_of(table, key);
  while (table->slots[at].value && table->slots[at].key != key)
    at = (at + 1) & (table->capacity - 1);
  return &table->slots[at];
}

void table_deinit(struct table *table) {
  free(table->slots);
  *table = (struct table){0};
}

void *table_get(const struct table *table, uint64_t key) {
  return table->count ? slot_for(table, key)->value : NULL;
}

static int grow(struct table *table) {
  struct table grown = {.count = table->count,
                        .capacity = table->capacity ? table->capacity * 2 : 8};
  grown.slots = calloc(grown.capacity, sizeof *grown.slots);
  if (!grown.slots)
    return -ENOMEM;
  for (size_t i = 0; i < table->capacity; i++)
    if (table->slots[i].value)
      *slot_for(&grown, table->slots[i].key) = table->slots[i];
  free(table->slots);
  *table = grown;
  return 0;
}

int table_put(struct table *table, uint64_t key, void *value) {
  if (table->count * 2 >= table->capacity && !table_get(table, key) && grow(table) < 0)
    return -ENOMEM;
  struct table_slot *slot = slot_for(table, key);
  table->count += !slot->value;
  *slot = (struct table_slot){key, value};
  return 0;
}

/* Moves later entries of the run back, so that no search stops early at the hole. */
static void vacate(struct table *table, size_t hole) {
  size_t mask = table->capacity - 1;
  for (size_t at = (hole + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
    if (((at - home_of(table, table->slots[at].key)) & mask) >= ((at - hole) & mask)) {
      table->slots[hole] = table->slots[at];
      hole = at;
    }
  }
  table->slots[hole].value = NULL;
  table->count--;
}

void *table_remove(struct table *table, uint64_t key) {
  if (!table->count)
    return NULL;
  struct table_slot *slot = slot_for(table, key);
  void *value = slot->value;
  if (value)
    vacate(table, (size_t)(slot - table->slots));
  return value;
}

void *table_next(const struct table *table, size_t *position) {
  while (*position < table->capacity) {
    void *value = table->slots[(*position)++].value;
    if (value)
      return value;
  }
  return NULL;
}

void table_remove_if(struct table *table, bool (*drop)(void *value, void *context), void *context) {
  for (size_t at = 0; at < table->capacity; at++)
    while (table->slots[at].value && drop(table->slots[at].value, context))
      vacate(table, at);
}
