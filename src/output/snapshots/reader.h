/* Reads a snapshot, or a directory of them that the plugin may be writing to. */
#pragma once

#include "base/problem.h"
#include "output/reports/timeline.h"
#include "profile/reduced.h"
#include "recording/recording.h"

/* All zero reads everything, silently. */
struct snapshot_query {
  /* Wall clock; 0 leaves that end open. A snapshot that overlaps the range counts whole. */
  uint64_t since_ns, until_ns;
  /* Optional. With an open end, a directory's snapshots that are dated after this come from a clock
   * that was wrong, and are left out with a warning. */
  uint64_t now_ns;
  enum profile_detail detail;        /* the least that is needed */
  struct profile_expander *expander; /* optional; the profile is left with it */
  struct timeline *timeline;         /* optional; gets a part for each snapshot */
  void (*progress)(size_t files_done, size_t files, void *context);
  /* A file of a directory could not be read, and nothing of it is counted. */
  void (*skipped)(const char *path, const char *reason, void *context);
  void *context;
};

/* Fails as snapshot_load does, and with -ERANGE. `max_bytes` is as for recording_create. */
int snapshot_read(int fd, const struct snapshot_query *query, size_t max_bytes,
                  struct recording **ret, struct problem *problem);
/* Merges those of a directory, which the problem names. -ENODATA when it has none to give. */
int snapshots_read(const char *path, const struct snapshot_query *query, size_t max_bytes,
                   struct recording **ret, struct problem *problem);
