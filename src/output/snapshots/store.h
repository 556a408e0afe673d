/* Keeps a ProfileDir: adds snapshots, merges old ones by the hour and removes the oldest. Every
 * call may wait for the disk. */
#pragma once

#include "output/recording.h"

#include <stdatomic.h>

struct store {
  char *path;
  uint64_t max_disk_bytes;
  size_t recording_max_bytes; /* merging holds two such recordings */
  atomic_bool closing;        /* any thread may set it, to call merging off */
  uint64_t merge_after_ns;    /* monotonic; a merge that failed is not tried again at once */
  double hours_kept;          /* as of the last call that could list the directory */
};

/* Creates the directory if need be, and clears away what a killed writer left. */
int store_prepare(struct store *store);
/* Frees `*recording` and sets it to NULL once it is on the disk, before merging needs the memory.
 * A failure leaves it, and every earlier snapshot, as it was. */
int store_add(struct store *store, struct recording **recording);
