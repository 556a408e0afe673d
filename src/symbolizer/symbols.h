/* Names of address ranges, from an ELF file or the kernel. Add them, seal, then look up. */
#pragma once

#include "symbolizer/protocol.h"

struct symbol {
  uint64_t start;
  uint32_t size;
  uint32_t name; /* offset in `names` */
};

/* All zero, with `max_bytes` set, is empty. */
struct symbols {
  size_t max_bytes;
  struct symbol *items;
  size_t count, capacity;
  char *names;
  size_t names_size, names_capacity;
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
/* Of aliases it keeps the name that a programmer would have written. */
void symbols_seal(struct symbols *symbols);
/* For an owner that can read the names from their file again, by each symbol's offset. */
void symbols_drop_names(struct symbols *symbols);

/* The symbol that holds `address`, or one with no size that starts there; never a neighbour. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);
const char *symbols_name(const struct symbols *symbols, const struct symbol *symbol);
