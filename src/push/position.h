/* How far pushing has come, kept in a file across restarts. Each host whose snapshots share the
 * directory has a line, for the last snapshot that was begun:
 *
 *   HOST FIRST LAST START END :MARKS
 *
 * MARKS has a character for each of its profiles. One is changed in place, which no crash can tear;
 * for all else the file is replaced. */
#pragma once

#include "base/problem.h"
#include "output/snapshots/listing.h"

#define MARK_PENDING '.'
#define MARK_SETTLED 'x'

struct position {
  struct snapshot_file file; /* its host, serial numbers and times */
  char *marks;
  off_t marks_offset;
};

struct positions {
  const char *path; /* borrowed */
  int fd, lock;
  struct position *items;
  size_t count, capacity;
};

/* Makes the file and its folders if need be, and locks out other processes. Release `positions`
 * even after a failure. */
int positions_open(struct positions *positions, const char *path, struct problem *problem);
void positions_deinit(struct positions *positions);

/* NULL for a host that has none. It lasts until the next positions_move. */
struct position *positions_find(const struct positions *positions, uint32_t host);
/* Moves the file's host to it, with that many profiles pending. */
int positions_move(struct positions *positions, const struct snapshot_file *file,
                   size_t profile_count, struct problem *problem);
/* Writes the marks that the caller has changed. It waits for the disk only after the last one. */
int positions_save_marks(const struct positions *positions, const struct position *position,
                         struct problem *problem);
bool position_is_pending(const struct position *position);
