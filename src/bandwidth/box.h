/* The counters of one memory channel of one socket, which the kernel calls a box. They are one
 * group, so that reading them interrupts the box's CPU once. */
#pragma once

#include "bandwidth/controllers.h"
#include "counters/reading.h"

/* box_read's errnos for an interval in which other programs had the counters, and for a count that
 * cannot be true. */
#define BOX_STARVED EBUSY
#define BOX_IMPLAUSIBLE ERANGE

struct box {
  const struct controller_kind *kind;
  uint32_t type;
  int cpu, socket;
  /* The rest begins as zero. */
  int fds[CONTROLLER_EVENTS_MAX];
  size_t open_count;
  struct reading last;
};

/* When its CPU goes offline, the kernel moves an open box to another of the socket. */
int box_open(struct box *box);
void box_close(struct box *box);

/* The bytes since the last read. After any failure but BOX_STARVED it has to be opened again. */
int box_read(struct box *box, double ret[DIRECTION_COUNT]);
