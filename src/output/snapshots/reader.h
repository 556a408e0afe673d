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

/* Fails as snapshot_decode does, and with -ERANGE. `max_bytes` is as for recording_create. */
int snapshot_read(int fd, const struct snapshot_query *query, size_t max_bytes,
                  struct recording **ret, struct problem *problem);
/* Merges those of a directory, which the problem names. -ENODATA when it has none to give. */
int snapshots_read(const char *path, const struct snapshot_query *query, size_t max_bytes,
                   struct recording **ret, struct problem *problem);
