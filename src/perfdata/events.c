#include "perfdata/events.h"

#include "perfdata/event_names.h"

#include <errno.h>
#include <stdio.h>

/* MEM_TRANS_RETIRED.LOAD_LATENCY on every Intel core since Sandy Bridge. */
#define INTEL_LOAD_LATENCY 0x1cd

static const struct stream load_stream = {
    .stack_event = "memloads", .unit = PROFILE_CYCLES, .loads = true};

void events_deinit(struct capture_events *events) {
  for (size_t i = 0; i < events->count; i++)
    free(events->items[i]);
  free(events->items);
  table_deinit(&events->by_id);
}

int events_add(struct capture_events *events, const void *attr, size_t attr_size,
               struct cursor ids) {
  if (events->count == CAPTURE_EVENTS_MAX ||
      events->by_id.count + ids.left / sizeof(uint64_t) > CAPTURE_IDS_MAX)
    return -E2BIG;
  if (array_reserve(&events->items, &events->capacity, events->count + 1, sizeof(void *)) < 0)
    return -ENOMEM;
  struct capture_event *event = calloc(1, sizeof *event);
  if (!event)
    return -ENOMEM;
  memcpy(&event->attr, attr, SMALLER(attr_size, sizeof event->attr));
  event->index = (uint32_t)events->count;
  events->items[events->count++] = event;
  while (ids.left >= sizeof(uint64_t))
    if (table_put(&events->by_id, cursor_u64(&ids), event) < 0)
      return -ENOMEM;
  return 0;
}

static void set_name(struct capture_event *event, struct cursor name) {
  if (event && !event->settled && name.left)
    snprintf(event->name, sizeof event->name, "%.*s", (int)SMALLER(name.left, sizeof event->name),
             (const char *)name.at);
}

void events_set_name(struct capture_events *events, uint64_t id, struct cursor name) {
  set_name(events_find(events, id), name);
}

void events_read_names(struct capture_events *events, struct cursor description) {
  uint32_t count = cursor_u32(&description);
  uint32_t attr_size = cursor_u32(&description);
  for (size_t i = 0; i < SMALLER(count, events->count); i++) {
    cursor_take(&description, attr_size, 1);
    uint32_t id_count = cursor_u32(&description);
    uint32_t name_size = cursor_u32(&description);
    const void *name = cursor_take(&description, name_size, 1);
    cursor_take(&description, id_count, sizeof(uint64_t));
    set_name(events->items[i], cursor_over(name, name_size));
  }
}

static void name_tracepoint(uint64_t id, const char *name, void *context) {
  struct capture_events *events = context;
  for (size_t i = 0; i < events->count; i++) {
    struct capture_event *event = events->items[i];
    if (event->attr.type == PERF_TYPE_TRACEPOINT && event->attr.config == id && !event->name[0])
      set_name(event, cursor_over(name, strlen(name)));
  }
}

void events_read_tracing_data(struct capture_events *events, struct cursor data) {
  tracing_data_read(data, name_tracepoint, events);
}

struct capture_event *events_find(const struct capture_events *events, uint64_t id) {
  return table_get(&events->by_id, id);
}

/* A field among those that identify a record. A sample counts it from its start, after those in
 * `before`; any other record from its end, ahead of those in `after`. */
struct field {
  uint64_t bit, before, after;
};

static const struct field identifier_field = {.bit = PERF_SAMPLE_IDENTIFIER};
static const struct field id_field = {.bit = PERF_SAMPLE_ID,
                                      .before = PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                                PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR,
                                      .after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU};
static const struct field time_field = {
    .bit = PERF_SAMPLE_TIME,
    .before = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID,
    .after = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER};

static uint64_t peek(const struct field *field, const struct perf_event_attr *attr, bool sample,
                     struct cursor body) {
  if (!(attr->sample_type & field->bit) || !(sample || attr->sample_id_all))
    return 0;
  size_t distance =
      sizeof(uint64_t) *
      (size_t)__builtin_popcountll(attr->sample_type & (sample ? field->before : field->after));
  if (distance + sizeof(uint64_t) > body.left)
    return 0;
  cursor_take(&body, sample ? distance : body.left - distance - sizeof(uint64_t), 1);
  return cursor_u64(&body);
}

struct capture_event *events_locate(const struct capture_events *events, const uint8_t *bytes,
                                    size_t size, uint64_t *ret_time_ns) {
  if (!events->count)
    return NULL;
  struct cursor body = cursor_over(bytes, size);
  struct perf_event_header header;
  cursor_copy(&body, &header, sizeof header);
  bool sample = header.type == PERF_RECORD_SAMPLE;
  struct capture_event *event = events->items[0];
  if (events->count > 1) {
    /* perf keeps the id in one place for all events. The records that it makes up have id 0 and
     * the first event's layout. */
    bool identified = event->attr.sample_type & PERF_SAMPLE_IDENTIFIER;
    uint64_t id = peek(identified ? &identifier_field : &id_field, &event->attr, sample, body);
    if (id)
      event = events_find(events, id);
  }
  if (event)
    *ret_time_ns = peek(&time_field, &event->attr, sample, body);
  return event;
}

static bool is_clock(const struct perf_event_attr *attr) {
  return attr->type == PERF_TYPE_SOFTWARE &&
         (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

static bool samples_loads_alone(const struct capture_event *event) {
  const struct perf_event_attr *attr = &event->attr;
  if (!(attr->sample_type & PERF_SAMPLE_WEIGHT_TYPE))
    return false;
  if (attr->type >= PERF_TYPE_RAW && attr->precise_ip && attr->config == INTEL_LOAD_LATENCY)
    return true;
  return strstr(event->name, "mem-loads") && !strstr(event->name, "mem-loads-aux");
}

/* "cpu_core/cycles/P" and "cpu_atom/cycles/P" are one event to the user: "cycles:P". */
static void drop_hybrid_pmu(char *name, size_t size) {
  const char *first = strchr(name, '/'), *last = strrchr(name, '/');
  if (!starts_with(name, "cpu_") || last - first < 2)
    return;
  char plain[sizeof((struct capture_event *)0)->name];
  snprintf(plain, sizeof plain, "%.*s%s%s", (int)(last - first - 1), first + 1, last[1] ? ":" : "",
           last + 1);
  snprintf(name, size, "%s", plain);
}

static struct stream choose_stream(struct capture_events *events, struct capture_event *event) {
  if (samples_loads_alone(event))
    return load_stream;
  if (!event->name[0])
    event_name_from_attr(&event->attr, event->name, sizeof event->name);
  drop_hybrid_pmu(event->name, sizeof event->name);
  if (!is_clock(&event->attr))
    return (struct stream){.stack_event = event->name, .unit = PROFILE_EVENTS};
  /* Two different clocks see the same time, which would count twice under one name. */
  if (!events->clock)
    events->clock = event;
  bool first_clock = events->clock->attr.config == event->attr.config;
  return (struct stream){.stack_event = first_clock ? "cpu" : event->name,
                         .unit = PROFILE_NANOSECONDS,
                         .ns_per_count = 1};
}

const struct stream *events_stream(struct capture_events *events, struct capture_event *event) {
  if (!event->settled)
    event->stream = choose_stream(events, event);
  event->settled = true;
  return &event->stream;
}

const struct stream *events_incidental_load(const struct capture_event *event,
                                            const struct sample *sample) {
  union perf_mem_data_src source = {.val = sample->data_source};
  bool timed_load = (source.mem_op & PERF_MEM_OP_LOAD) && (uint32_t)sample->latency;
  return timed_load && !event->stream.loads ? &load_stream : NULL;
}
