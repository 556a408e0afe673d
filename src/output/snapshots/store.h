/* Keeps a ProfileDir: adds snapshots, merges old ones by the hour and removes the oldest. Every
 * call may wait for the disk. */
#pragma once

#include "output/snapshots/listing.h"
#include "recording/recording.h"

#include <stdatomic.h>
#include <sys/stat.h>

/* The caller sets the first three members, and the rest to zero. */
struct store {
  char *path; /* borrowed */
  uint64_t max_disk_bytes;
  size_t recording_max_bytes; /* merging holds one such recording, and one file */
  atomic_bool closing;        /* any thread may set it, to call merging off */
  uint64_t merge_after_ns;    /* monotonic; a merge that failed is not tried again at once */
  uint64_t last_serial;       /* of the last snapshot that this store added */
  bool warned_of_sharing;
  double hours_kept; /* as of the last call that could list the directory */
  struct listing listing;
  struct stat left;           /* of the directory, when we last closed it */
  unsigned listing_uses_left; /* before the directory is listed again, changed or not */
};

void store_deinit(struct store *store);

/* Creates the directory if need be, and clears away what a killed writer left. */
int store_prepare(struct store *store);
/* Frees `*recording` and sets it to NULL once it is on the disk, before merging needs the memory.
 * A failure leaves it, and every earlier snapshot, as it was. */
int store_add(struct store *store, struct recording **recording);
