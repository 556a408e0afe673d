#pragma once

#include "counters/results.h"
#include "output/series/sender.h"

/* `counters` are those of one scope. */
void counter_series_send(struct counter_results counters, const char *scope_name,
                         struct sender *sender);
