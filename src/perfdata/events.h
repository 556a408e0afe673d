/* The events of a capture: which one a record belongs to, and what its samples mean. */
#pragma once

#include "base/cursor.h"
#include "base/table.h"
#include "monitor/analysis.h"

#define CAPTURE_EVENTS_MAX 4096
#define CAPTURE_IDS_MAX (1 << 20)

struct capture_event {
  struct perf_event_attr attr;
  uint32_t index;
  char name[128]; /* perf's until its first sample, then the profile's */
  bool settled;
  struct stream stream; /* once settled */
};

/* All zero is empty. */
struct capture_events {
  struct capture_event **items;
  size_t count, capacity;
  struct table by_id;
  const struct capture_event *clock; /* the one that is called "cpu" */
};

void events_deinit(struct capture_events *events);

/* The attribute may be older or newer than ours, and so shorter or longer. -E2BIG past a cap. */
int events_add(struct capture_events *events, const void *attr, size_t attr_size,
               struct cursor ids);
/* Reads an EVENT_DESC feature. */
void events_read_names(struct capture_events *events, struct cursor description);
void events_set_name(struct capture_events *events, uint64_t id, struct cursor name);
/* Names the tracepoints that have no name yet. */
void events_read_tracing_data(struct capture_events *events, struct cursor data);

/* NULL when no event has that id. */
struct capture_event *events_find(const struct capture_events *events, uint64_t id);

/* Finds the event and the time, 0 for none, of one of the kernel's records. NULL when no event
 * claims it. */
struct capture_event *events_locate(const struct capture_events *events, const uint8_t *bytes,
                                    size_t size, uint64_t *ret_time_ns);

const struct stream *events_stream(struct capture_events *events, struct capture_event *event);
/* The stream for a timed load that an event for all kinds of operations caught, or NULL. */
const struct stream *events_incidental_load(const struct capture_event *event,
                                            const struct sample *sample);
