/* The thread that works between reads: it drains the samplers' rings in time order, runs the probe
 * and serves tasks, all into one recording, which it hands over at the end of each interval. The
 * stacks of sleeping threads (waits/waits.h) join the rings' records by their time.
 *
 * Waking up costs more than a sample does, so it sleeps as long as the rings allow, which at the
 * default settings is a second. Once a second it also holds its CPU time against MaxCpuPercent.
 * Once an interval it reopens what a change of the CPUs or the target has closed. */
#pragma once

#include "config/options.h"
#include "counters/catalog.h"
#include "monitor/handover.h"
#include "waits/waits.h"

struct sampler_thread;

/* Sampling has begun when this returns, and `ret_health` says what works. The arguments outlive the
 * thread, except `request`, which is copied. `waits` may be NULL. */
int sampler_thread_create(const struct options *options, const struct target *target,
                          struct catalog *catalog, struct waits *waits,
                          const struct interval_request *request, struct sampler_thread **ret,
                          struct health *ret_health);
/* Leaves a file thread behind if it is still busy after `timeout_ns`. Accepts NULL. */
void sampler_thread_destroy(struct sampler_thread *thread, uint64_t timeout_ns);

/* As handover_ask. One thread at a time calls it. */
void sampler_thread_end_interval(struct sampler_thread *thread,
                                 const struct interval_request *request,
                                 struct interval_reply *ret);
