/* What to do with each file of a ProfileDir, given how far pushing has come. It goes by serial
 * numbers, so a step of the clock loses and repeats nothing. */
#pragma once

#include "push/position.h"

enum backlog_state {
  BACKLOG_DONE,
  BACKLOG_NEW,
  BACKLOG_BEGUN,  /* the position's marks are of this file */
  BACKLOG_MERGED, /* it holds sent samples and unsent ones, which can no longer be told apart */
};

struct backlog_entry {
  enum backlog_state state;
  /* Of a new file: what went before it, and is now gone without having been sent in full. */
  uint64_t lost_snapshots;
};

/* `position` is that of the file's host, and may be NULL. */
struct backlog_entry backlog_judge(const struct listing *listing, const struct snapshot_file *file,
                                   const struct position *position);
