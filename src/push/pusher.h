/* Pushes a snapshot, or the snapshots of a ProfileDir that have not been sent, oldest first. What
 * it gives up it logs and counts; it fails only when it cannot go on.
 *
 * backlog.h compares the directory with the saved position (position.h) to find the files that are
 * due. Each becomes a list of requests (profiles.h), which delivery.h sends to the receiver and
 * marks off in the position. Nothing else is queued: the snapshots are the buffer in an outage. */
#pragma once

#include "push/delivery.h"

/* The caller sets all but the counts. */
struct pusher {
  const char *path;
  const struct string_list *own_labels;
  uint64_t since_ns; /* wall clock; 0 for the default */
  size_t recording_max_bytes;
  struct delivery delivery;
  uint64_t lost_snapshots; /* given up, in whole or in part */
};

/* These fail with -EINTR when told to stop. */
int pusher_send_file(struct pusher *pusher, struct problem *problem);
/* With `follow`, it goes on to wait for new snapshots. */
int pusher_send_directory(struct pusher *pusher, const char *state_path, bool follow,
                          struct problem *problem);
