/* A hash table from 64-bit keys to pointers that the caller owns and caps. All zero is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table_slot {
  uint64_t key;
  void *value; /* NULL in a free slot */
};

struct table {
  struct table_slot *slots;
  size_t count, capacity;
};

void table_deinit(struct table *table);
void *table_get(const struct table *table, uint64_t key);
/* Adds or replaces. `value` is not NULL. */
int table_put(struct table *table, uint64_t key, void *value);
/* Returns what was there. */
void *table_remove(struct table *table, uint64_t key);
/* The next value, or NULL at the end. Start `*position` at 0 and leave the table unchanged. */
void *table_next(const struct table *table, size_t *position);
/* Removes each entry for which `drop` returns true; `drop` may free that value, and may be asked
 * twice about one that it keeps. */
void table_remove_if(struct table *table, bool (*drop)(void *value, void *context), void *context);
