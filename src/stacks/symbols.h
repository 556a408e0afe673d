/* Names of address ranges, from an ELF file, the kernel or a JIT. Add them, seal, then look up. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Longer names are cut. */
#define SYMBOL_NAME_MAX 1024

struct symbol {
  uint64_t start;
  uint32_t size;
  uint32_t name; /* offset in `names`, so a later copy has a greater one */
};

/* All zero, with `max_bytes` set, is empty. */
struct symbols {
  size_t max_bytes;
  struct symbol *items;
  size_t count, capacity;
  char *names;
  size_t names_size, names_capacity;
};

enum symbol_clash {
  SYMBOLS_KEEP_PLAINEST, /* of aliases, the name that a programmer would have written */
  SYMBOLS_KEEP_LATEST,   /* of ranges that overlap, the one added last */
};

void symbols_deinit(struct symbols *symbols);
size_t symbols_bytes(const struct symbols *symbols);
/* Room for this many more symbols and bytes of names. -ENOSPC at the cap. */
int symbols_reserve(struct symbols *symbols, size_t count, size_t names_size);
/* Takes reserved room for a symbol whose name already lies in `names`, and ends that name after
 * `length` bytes. Control characters become '?'. */
void symbols_add_in_place(struct symbols *symbols, uint64_t start, uint64_t size, char *name,
                          size_t length);
/* Copies the name there first. */
int symbols_add(struct symbols *symbols, uint64_t start, uint64_t size, const char *name,
                size_t length);
void symbols_seal(struct symbols *symbols, enum symbol_clash clash);

/* The symbol that holds `address`, or one with no size that starts there; never a neighbour. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);
const char *symbols_name(const struct symbols *symbols, const struct symbol *symbol);
