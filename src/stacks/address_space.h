/* The executable mappings of a process, in order. A space is shared by a parent, its children and
 * the samples that wait, and is copied when one of them changes it. NULL is an empty one. */
#pragma once

#include "stacks/binaries.h"

#define MAPPINGS_MAX 8192

struct mapping {
  uint64_t start, end;
  uint64_t position;     /* of `start`, as object_site takes it */
  uint64_t batch;        /* of `binaries`, when we learned of it */
  uint64_t sequence;     /* the order in which we did */
  struct binary *binary; /* NULL for anonymous memory, which is a JIT's */
};

struct address_space {
  size_t references;
  size_t count, capacity;
  struct mapping mappings[];
};

/* What all spaces have in common. */
struct address_spaces {
  struct binaries *binaries;
  size_t bytes;
};

struct address_space *address_space_share(struct address_space *space);
void address_space_release(struct address_spaces *spaces, struct address_space *space);

/* Covers whatever was there, and takes a reference of its own to the binary. */
int address_space_map(struct address_spaces *spaces, struct address_space **space,
                      const struct mapping *mapping);
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
