/* The names that a JIT compiler lists in a file as it goes: a perf map or a jitdump, both of which
 * are described under tools/perf/Documentation in the kernel's source. An update reads only what
 * was added. The names stay in the file, and the index holds where they are. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum jit_format { JIT_PERF_MAP, JIT_DUMP };

struct jit_range;

struct jit_names {
  enum jit_format format;
  size_t max_ranges;
  struct jit_range *ranges; /* the first `sorted` by address and apart, the rest as they came */
  size_t count, sorted, capacity;
  uint64_t consumed; /* bytes of the file */
  uint8_t tail[128]; /* the last of those, to tell a rewritten file from one that grew */
  uint64_t dropped;  /* ranges forgotten at the cap, oldest first */
};

void jit_names_init(struct jit_names *names, enum jit_format format, size_t max_bytes);
/* Leaves it empty and usable. */
void jit_names_deinit(struct jit_names *names);
size_t jit_names_bytes(const struct jit_names *names);
/* Reads on from where the last update stopped, and leaves an unfinished entry for the next.
 * -EBADMSG for a jitdump that is damaged; what came before the damage is kept. */
int jit_names_update(struct jit_names *names, int fd);
/* The newest name for an address, cut to fit. */
bool jit_names_find(const struct jit_names *names, int fd, uint64_t address, char *ret,
                    size_t size);
