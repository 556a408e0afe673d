/* The thread that runs the gatherer, and the hand-over between it and the thread that reads. */
#pragma once

#include "monitor/gatherer.h"

struct companion;

/* Sampling has begun when this returns. The pointers outlive the companion, except `orders`, which
 * are copied. */
int companion_create(const struct options *options, const struct target *target,
                     struct catalog *catalog, const struct orders *orders, struct companion **ret);
/* Waits up to `patience_ns` for the file thread. Accepts NULL. */
void companion_destroy(struct companion *companion, uint64_t patience_ns);

/* When the thread does not answer in time, the report has no recording, and the interval's samples
 * go into the next one. One thread at a time calls this and the next. */
void companion_end_interval(struct companion *companion, const struct orders *orders,
                            struct gatherer_report *ret);
/* The health of the last report, or of the start. */
void companion_health(struct companion *companion, struct health *ret);
