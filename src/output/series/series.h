/* Turns each interval into the values of docs/values.md. One thread at a time uses it. */
#pragma once

#include "config/options.h"
#include "output/interval.h"
#include "output/series/sender.h"

struct series;

/* `options` outlives the result. */
int series_create(const struct options *options, struct series **ret);
/* Accepts NULL. */
void series_destroy(struct series *series);

/* `now_ns` is monotonic. Health goes last. Whatever finds no room or memory is counted. */
void series_send(struct series *series, const struct interval *interval, uint64_t now_ns,
                 series_sink *sink, void *context);
