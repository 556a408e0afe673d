/* The daemon's mapping of one region: the only code that touches a client's memory. Each word is
 * read once, into a private copy, and checked there.
 *
 * Touching a page that the kernel cannot supply raises SIGBUS. So a page is touched only after the
 * kernel has supplied it, in memory that is sealed against taking it away again. */
#pragma once

#include "tasks/batch.h"

/* All zero is closed. */
struct view {
  struct region *region;
  uintptr_t last_page; /* the one last asked about, during one call */
  bool last_page_is_present;
};

/* -EPERM for memory that could change size, -EPROTO for anything else that is no region. */
int view_check_memory(int fd);
/* Maps it and touches nothing. Fails in the same ways. */
int view_open(struct view *view, int fd);
/* Forbids punching holes, and with that any further writable mapping, so it follows view_open.
 * Waits for as long as the client holds the file's lock. -ENOTSUP before Linux 5.1. */
int view_seal_memory(int fd);
/* Follows view_seal_memory, and precedes all but view_close. -EPROTO for no region. */
int view_start(struct view *view, uint64_t slow_ns);
void view_close(struct view *view);
/* Has the collector look at its connection when its next task ends. */
void view_ask_for_check(struct view *view);

/* Control characters become '?'. False when there is no such name. */
bool view_name(struct view *view, uint8_t name, char ret[REGION_NAME_SIZE]);

typedef void batch_handler(uint8_t name, const struct batch *batch, void *context);

/* These two return how many blocks they looked at. The first takes the tasks out of the region. */
size_t view_take(struct view *view, uint64_t slow_ns, batch_handler *handler, void *context);
/* Counts as missed the tasks that have waited too long for a daemon. */
size_t view_drop_backlog(struct view *view, uint64_t client_now_ns);
/* Ends an interval of the given length, and takes the pages off our resident set. */
void view_rest(struct view *view, uint64_t interval_ns);

/* The name of a thread's task at a time, which may be REGION_NO_TASK. -ENOENT when the region has
 * nothing on that thread and time, -ESTALE when that has been overwritten. */
int view_task_at(struct view *view, uint32_t client_tid, uint64_t client_time_ns);
