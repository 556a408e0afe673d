/* Names for the events of a capture that does not describe them, as older pipes do not. */
#pragma once

#include "base/cursor.h"

#include <linux/perf_event.h>

/* The name that `perf list` gives a generic event, or else its numbers. */
void event_name_from_attr(const struct perf_event_attr *attr, char *ret, size_t size);

/* `name` is "SYSTEM:EVENT", and `id` the config of the tracepoint's attribute. */
typedef void tracepoint_handler(uint64_t id, const char *name, void *context);

/* Shows the tracepoints of perf's tracing data, as far as it is whole. */
void tracing_data_read(struct cursor data, tracepoint_handler *handle, void *context);
