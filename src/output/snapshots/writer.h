/* Keeps a directory of snapshots from a thread of its own. One thread at a time calls it, and no
 * call waits for the disk. */
#pragma once

#include "base/problem.h"
#include "config/options.h"
#include "recording/recording.h"

struct snapshot_status {
  struct diagnosis diagnosis;
  double hours_kept; /* NAN when unknown */
  uint64_t cpu_ns, busy_ns;
  size_t bytes; /* of memory */
};

struct snapshot_writer;

/* `max_bytes` bounds the memory of the recordings that it holds, if those that it is given have a
 * cap of half as much: the first of each minute takes in the others. */
int snapshot_writer_create(const struct snapshot_options *options, size_t max_bytes,
                           struct snapshot_writer **ret);
/* Writes what it holds, but gives up on a stuck disk after `timeout_ns`. Accepts NULL. */
void snapshot_writer_destroy(struct snapshot_writer *writer, uint64_t timeout_ns);

/* Takes an interval's recording, and writes a snapshot once it holds a minute. */
void snapshot_writer_add(struct snapshot_writer *writer, struct recording *recording);
/* Has what it holds written now. */
void snapshot_writer_flush(struct snapshot_writer *writer);
void snapshot_writer_status(struct snapshot_writer *writer, struct snapshot_status *ret);
