/* Turns the counts of a scope into the values that are sent for it. */
#pragma once

#include "counters/sanity.h"
#include "counters/value_buffer.h"

/* Leaves out what `sanity` withholds. `tsc_hz` is 0 when unknown. */
void values_add(struct value_buffer *buffer, const struct scope *scope, struct scope_counts *counts,
                struct sanity sanity, double tsc_hz);
/* `cycles` is the mean length of one miss, or NAN. */
void values_add_l3_miss_latency(struct value_buffer *buffer, const struct scope *scope,
                                const struct scope_counts *counts, double tsc_hz, double cycles);
/* The mean speed of the scope's busy CPUs; not finite when unknown. */
double values_ghz(const struct scope_counts *counts, double tsc_hz);
