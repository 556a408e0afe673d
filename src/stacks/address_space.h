/* The executable mappings of a process, in order. A space is shared by a parent, its children and
 * the samples that wait, and is copied when one of them changes it. NULL is an empty one. */
#pragma once

#include "dso/mapped_file.h"

#define MAPPINGS_MAX 8192

struct mapping {
  uint64_t start, end;
  uint64_t position;        /* of `start`: its offset in the file */
  uint64_t batch;           /* of `files`, when we learned of it */
  uint64_t sequence;        /* the order in which we did */
  struct mapped_file *file; /* NULL for anonymous memory, which is a JIT's */
  /* An anonymous copy of the file's code, whose offset is not known. `position` then counts from
   * where the file's first byte is mapped. */
  bool is_copy;
};

struct address_space {
  size_t references;
  size_t count, capacity;
  struct mapping mappings[];
};

/* What all spaces have in common. */
struct address_spaces {
  struct mapped_files *files;
  size_t bytes;
};

struct address_space *address_space_share(struct address_space *space);
void address_space_release(struct address_spaces *spaces, struct address_space *space);

/* Covers whatever was there, and takes a reference of its own to the file. */
int address_space_map(struct address_spaces *spaces, struct address_space **space,
                      const struct mapping *mapping);
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
/* The first mapping that ends after `address`, or NULL. */
const struct mapping *address_space_next(const struct address_space *space, uint64_t address);
