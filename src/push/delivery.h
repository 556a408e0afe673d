/* Gets the profiles of one snapshot to the receiver: at its pace, and again after a failure. */
#pragma once

#include "push/position.h"
#include "push/receiver.h"

/* The caller sets the first three members, and the rest to zero. */
struct delivery {
  struct receiver *receiver;
  int stop;     /* from stop_open */
  bool patient; /* never stops trying */
  uint64_t stored_profiles, refused_profiles;
  unsigned failures;      /* in a row */
  uint64_t next_ns;       /* monotonic; nothing is sent before it */
  uint64_t round_trip_ns; /* of the last request that succeeded */
  uint64_t complained_ns; /* monotonic */
};

/* What is to be sent. */
struct parcel {
  const char *name; /* of the snapshot */
  uint64_t span_ns;
  const struct push_profiles *profiles;
  struct position *position;         /* has a mark for each */
  const struct positions *positions; /* NULL when the marks are not kept */
};

/* Settles every pending profile, and logs those that it gives up. -ETIME when the receiver takes
 * nothing of that time, and -EINTR when told to stop. */
int delivery_send(struct delivery *delivery, const struct parcel *parcel, struct problem *problem);
