/* Runs every measurement that the options ask for, and yields one result for each interval.
 *
 * Two things run between reads: counters count in the kernel, and the sampler thread fills a
 * recording. A read takes the counters' values and the pressure, has the sampler thread hand
 * over its recording, and shows them to the caller as one interval. The recording then goes to
 * the snapshot writer. The plugin and `cpustall run` differ only in what they do with an
 * interval. Calls may come from any thread. */
#pragma once

#include "config/options.h"
#include "recording/interval.h"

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
/* As monitor_read, for the last time: waits up to `timeout_ns` for files that samples need. */
void monitor_finish(struct monitor *monitor, uint64_t timeout_ns, interval_handler *handler,
                    void *context);
/* For a command of our own: see counters_rotate. Returns whether there is any need to call it. */
bool monitor_rotate_counters(struct monitor *monitor);
/* Also for such a command, which may end long before a round of whole intervals would: gives
 * drilling down a step. The counts wait for the interval's recording. When the samplers have to
 * move to another node, that ends the interval. */
void monitor_drill(struct monitor *monitor, interval_handler *handler, void *context);
/* Whether there is any need to call that. */
bool monitor_drills_by_short_reads(struct monitor *monitor);
/* Has all since the last snapshot written out, with the samples of the running interval. That
 * interval goes on, and its handler still sees every sample. */
void monitor_flush(struct monitor *monitor);

/* What monitor_create would report with these options, found by opening the same events. Takes
 * no samples, logs no diagnosis, and leaves snapshots and tasks off. */
int monitor_diagnose(const struct options *options, struct diagnosis ret[FEATURE_COUNT]);
