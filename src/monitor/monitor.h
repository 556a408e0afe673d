/* Runs every measurement that the options ask for and yields one result per interval. Calls may
 * come from any thread. */
#pragma once

#include "config/options.h"
#include "output/interval.h"

struct monitor;

/* Measuring has begun when this returns. It fails only for want of memory or of a thread: what
 * cannot be measured is logged and shows in health. `options` outlives the monitor. */
int monitor_create(const struct options *options, struct monitor **ret);
/* Waits 1.5 s in all, however many files are stuck. Accepts NULL. */
void monitor_destroy(struct monitor *monitor);

typedef void interval_handler(const struct interval *interval, void *context);

/* Ends the current interval and shows it to `handler`, which keeps no pointer into it. An
 * interval that has only just begun goes on instead. */
void monitor_read(struct monitor *monitor, interval_handler *handler, void *context);
/* As monitor_read, for the last time: waits up to `patience_ns` for files that samples need. */
void monitor_finish(struct monitor *monitor, uint64_t patience_ns, interval_handler *handler,
                    void *context);
/* Has the intervals since the last snapshot written out. */
void monitor_flush(struct monitor *monitor);

/* What monitor_create would report with these options, found by opening the same events. Takes
 * no samples, logs no diagnosis, and leaves snapshots and tasks off. */
int monitor_diagnose(const struct options *options, struct diagnosis ret[SIGNAL_COUNT]);
