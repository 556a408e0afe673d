/* Reads a snapshot, or a directory of them that the plugin may be writing to. */
#pragma once

#include "base/problem.h"
#include "output/recording.h"

/* All zero reads everything, silently. */
struct snapshot_query {
  /* Wall clock; 0 leaves that end open. A snapshot that overlaps the range counts whole. */
  uint64_t since_ns, until_ns;
  void (*progress)(size_t files_done, size_t files, void *context);
  /* A file of a directory could not be read, and nothing of it is counted. */
  void (*skipped)(const char *path, const char *reason, void *context);
  void *context;
};

/* `max_bytes` is as for recording_create. -ENODATA when no readable snapshot is in the range.
 * The problem names the path. */
int snapshots_read(const char *path, const struct snapshot_query *query, size_t max_bytes,
                   struct recording **ret, struct problem *problem);
