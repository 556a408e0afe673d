/* Names that the BPF program could not copy. It cannot wait for a page, and a function's name is
 * seldom touched, so its page may be swapped out or held back by NUMA balancing. A job reads such a
 * name afterwards. What it finds counts only if the code object's stamp is unchanged, and only for
 * a few seconds. */
#pragma once

#include "base/jobs.h"
#include "runtimes/python/chain.h"
#include "runtimes/python/layout.h"

/* A process from one exec to the next. */
struct python_process {
  uint32_t pid;
  uint64_t serial; /* never used twice */
  uint64_t mapping_start, inode;
  struct python_layout layout;
};

/* Set `jobs` and leave the rest zero. */
struct late_names {
  struct jobs *jobs;
  struct table entries;
  uint64_t expiry_ns;
};

void late_names_deinit(struct late_names *names);
/* Forgets what has become too old to trust. */
void late_names_expire(struct late_names *names);
size_t late_names_bytes(const struct late_names *names);

/* Starts reading the names of the chain's LINK_UNREAD links. Returns whether any are awaited. */
bool late_names_fetch(struct late_names *names, const struct python_process *process,
                      const struct chain *chain);
/* NULL when it is not known. */
const char *late_names_find(const struct late_names *names, const struct python_process *process,
                            const struct link *link);
