/* Turns each interval into the values of docs/values.md.
 *
 * A store keeps every name that it has ever been sent, so most of the work is to send few. Top
 * lists keep their members from one interval to the next (top_list.h), new names come out of a
 * daily budget (name_budget.h), and past MaxSeries the least useful values are left out. One
 * thread at a time uses it. */
#pragma once

#include "config/options.h"
#include "output/series/sender.h"
#include "recording/interval.h"

struct series;

/* `options` outlives the result. */
int series_create(const struct options *options, struct series **ret);
/* Accepts NULL. */
void series_destroy(struct series *series);

/* `now_ns` is monotonic. Health goes last. Whatever finds no room or memory is counted. */
void series_send(struct series *series, const struct interval *interval, uint64_t now_ns,
                 series_sink *sink, void *context);
