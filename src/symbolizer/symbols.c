#include "symbolizer/symbols.h"

#include "base/array.h"
#include "base/util.h"

#include <errno.h>
#include <string.h>

void symbols_deinit(struct symbols *symbols) {
  free(symbols->items);
  free(symbols->names);
  *symbols = (struct symbols){.max_bytes = symbols->max_bytes};
}

size_t symbols_bytes(const struct symbols *symbols) {
  return symbols->count * sizeof *symbols->items + symbols->names_size;
}

const char *symbols_name(const struct symbols *symbols, const struct symbol *symbol) {
  return symbols->names + symbol->name;
}

int symbols_reserve(struct symbols *symbols, size_t count, size_t names_size) {
  size_t room = symbols->max_bytes - symbols_bytes(symbols);
  if (count > room / sizeof *symbols->items || names_size > room - count * sizeof *symbols->items ||
      symbols->names_size + names_size > UINT32_MAX)
    return -ENOSPC;
  if (array_reserve(&symbols->items, &symbols->capacity, symbols->count + count,
                    sizeof *symbols->items) < 0)
    return -ENOMEM;
  return array_reserve(&symbols->names, &symbols->names_capacity, symbols->names_size + names_size,
                       1);
}

void symbols_add_in_place(struct symbols *symbols, uint64_t start, uint64_t size, char *name,
                          size_t length) {
  length = SMALLER(length, (size_t)SYMBOL_NAME_MAX - 1);
  for (size_t i = 0; i < length; i++)
    if ((unsigned char)name[i] < ' ')
      name[i] = '?';
  name[length] = '\0';
  symbols->items[symbols->count++] = (struct symbol){
      .start = start,
      .size = (uint32_t)SMALLER(size, (uint64_t)UINT32_MAX),
      .name = (uint32_t)(name - symbols->names),
  };
}

int symbols_add(struct symbols *symbols, uint64_t start, uint64_t size, const char *name,
                size_t length) {
  length = SMALLER(length, (size_t)SYMBOL_NAME_MAX - 1);
  int error = symbols_reserve(symbols, 1, length + 1);
  if (error < 0)
    return error;
  symbols_add_in_place(symbols, start, size,
                       memcpy(symbols->names + symbols->names_size, name, length), length);
  symbols->names_size += length + 1;
  return 0;
}

static int compare_starts(const void *left, const void *right) {
  const struct symbol *a = left, *b = right;
  if (a->start != b->start)
    return a->start < b->start ? -1 : 1;
  return (a->name > b->name) - (a->name < b->name);
}

static void sort_by_start(struct symbols *symbols) {
  for (size_t i = 1; i < symbols->count; i++) {
    if (compare_starts(&symbols->items[i - 1], &symbols->items[i]) > 0) {
      qsort(symbols->items, symbols->count, sizeof *symbols->items, compare_starts);
      return;
    }
  }
}

/* The choice depends on the names alone, so every host makes the same one. */
static bool is_plainer(const struct symbols *symbols, const struct symbol *a,
                       const struct symbol *b) {
  if (!a->size != !b->size)
    return a->size;
  const char *name = symbols_name(symbols, a), *other = symbols_name(symbols, b);
  size_t underscores = strspn(name, "_"), other_underscores = strspn(other, "_");
  if (underscores != other_underscores)
    return underscores < other_underscores;
  size_t length = strlen(name), other_length = strlen(other);
  return length != other_length ? length < other_length : strcmp(name, other) < 0;
}

static void shrink(void *items, size_t *capacity, size_t count, size_t item_size) {
  void *old;
  memcpy(&old, items, sizeof old);
  void *shrunk = old ? realloc(old, LARGER(count * item_size, 1)) : NULL;
  if (shrunk) {
    memcpy(items, &shrunk, sizeof shrunk);
    *capacity = count;
  }
}

void symbols_seal(struct symbols *symbols) {
  sort_by_start(symbols);
  size_t kept = 0;
  for (size_t i = 0; i < symbols->count; i++) {
    struct symbol next = symbols->items[i];
    struct symbol *last = kept ? &symbols->items[kept - 1] : NULL;
    bool inside = last && next.start - last->start < last->size;
    if (!last || (next.start != last->start && !(inside && !next.size)))
      symbols->items[kept++] = next;
    else if (is_plainer(symbols, &next, last))
      *last = next;
  }
  symbols->count = kept;
  shrink(&symbols->items, &symbols->capacity, kept, sizeof *symbols->items);
  shrink(&symbols->names, &symbols->names_capacity, symbols->names_size, 1);
}

void symbols_drop_names(struct symbols *symbols) {
  free(symbols->names);
  symbols->names = NULL;
  symbols->names_size = 0;
  symbols->names_capacity = 0;
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address) {
  size_t low = 0, high = symbols->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    __builtin_prefetch(&symbols->items[(low + middle) / 2]);
    __builtin_prefetch(&symbols->items[(middle + high) / 2]);
    if (symbols->items[middle].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  if (!low)
    return NULL;
  const struct symbol *symbol = &symbols->items[low - 1];
  return address - symbol->start < symbol->size || address == symbol->start ? symbol : NULL;
}
