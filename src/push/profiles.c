#include "push/profiles.h"

#include "output/reports/formats.h"
#include "output/reports/pprof_encoder.h"

/* By default Pyroscope takes 16,000 samples in a profile, and 2 MiB unpacked in a burst. A part
 * ends with the stack that takes it past its size, and the longest names keep that to 0.6 MiB. */
#define PART_SAMPLES_MAX 16000
#define PART_BYTES MIB
#define NAME_BYTES_MAX 2048
/* Pyroscope keeps one profile for a series and a time, and its queries tell milliseconds apart. */
#define PART_SPACING_NS NS_PER_MS

/* The fields of push.v1 and types.v1. */
enum { REQUEST_SERIES = 1 };
enum { SERIES_LABEL = 1, SERIES_SAMPLE };
enum { LABEL_NAME = 1, LABEL_VALUE };
enum { SAMPLE_PROFILE = 1 };

/* Frames that have no text in the profile. Their ids follow those of its texts. */
enum marker { MARKER_CUT, MARKER_OTHER, MARKER_COUNT };

struct location {
  size_t part; /* the last that had it, from 1 */
  uint64_t id;
};

struct making {
  const struct recording *recording;
  const struct string_list *own_labels;
  struct push_profiles *profiles;
  struct intern stacks;       /* whose frames are the texts of functions */
  uint32_t *order;            /* of their ids, by event and cgroup */
  struct location *locations; /* by text */
};

static void making_deinit(struct making *making) {
  intern_deinit(&making->stacks);
  free(making->order);
  free(making->locations);
}

static uint32_t marker_text(const struct making *making, enum marker marker) {
  return (uint32_t)making->recording->profile.texts.count + marker;
}

static const char *frame_name(const struct making *making, uint32_t text) {
  if (text == marker_text(making, MARKER_CUT))
    return RANKING_CUT_FRAME;
  if (text == marker_text(making, MARKER_OTHER))
    return OTHER_FRAME;
  return process_name(&making->recording->profile, text);
}

static int count_stack(struct making *making, const struct profile_stack *stack) {
  uint32_t id;
  if (!stack->weight)
    return 0;
  if (!stack_table_find(&making->stacks, stack, &id))
    return -ENOMEM;
  stack_table_count(&making->stacks, id, (struct stack_counts){.weight = stack->weight});
  return 0;
}

/* Merges the stacks that differ only in what is not sent. */
static int gather_stacks(struct making *making) {
  const struct profile *profile = &making->recording->profile;
  uint64_t listed[PROFILE_EVENTS_MAX] = {0};
  uint32_t functions[PROFILE_DEPTH_MAX];
  int error = 0;
  for (uint32_t id = 0; id < profile->stacks.count && !error; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    for (size_t level = 0; level < stack.depth; level++)
      functions[level] = profile_frame_at(profile, stack.frames[level]).function;
    stack.frames = functions;
    stack.labels.thread = PROFILE_NO_TEXT;
    stack.labels.task = PROFILE_NO_TEXT;
    listed[stack.labels.event] += stack.weight;
    error = count_stack(making, &stack);
  }
  uint32_t other = marker_text(making, MARKER_OTHER);
  for (uint32_t event = 0; event < profile->event_count && !error; event++) {
    struct profile_stack rest = {.labels.event = event,
                                 .frames = &other,
                                 .depth = 1,
                                 .weight = profile->events[event].weight - listed[event]};
    error = count_stack(making, &rest);
  }
  return error;
}

static uint64_t series_of(const struct intern *stacks, uint32_t id) {
  struct stack_labels labels = stack_table_at(stacks, id).labels;
  return (uint64_t)labels.event << 32 | labels.cgroup;
}

static int compare_stacks(const void *left, const void *right, void *stacks) {
  uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
  uint64_t series_a = series_of(stacks, a), series_b = series_of(stacks, b);
  if (series_a != series_b)
    return series_a < series_b ? -1 : 1;
  return (a > b) - (a < b);
}

static uint64_t location_id(struct making *making, struct pprof_encoder *pprof, uint32_t text) {
  struct location *known = &making->locations[text];
  if (known->part != making->profiles->count) {
    struct pprof_message location;
    location.size = 0;
    pprof_add_line(pprof, &location, frame_name(making, text), "", 0);
    known->id = pprof_write_location(pprof, &location, pprof_mapping_id(pprof, "", ""), 0);
    known->part = making->profiles->count;
  }
  return known->id;
}

/* The process is a frame and not a label, since each label's value costs the receiver a series. */
static void write_stack(struct making *making, struct pprof_encoder *pprof, uint32_t id) {
  struct profile_stack stack = stack_table_at(&making->stacks, id);
  uint64_t locations[PROFILE_DEPTH_MAX + 2];
  size_t depth = 0;
  for (; depth < stack.depth; depth++)
    locations[depth] = location_id(making, pprof, stack.frames[depth]);
  if (stack.labels.cut)
    locations[depth++] = location_id(making, pprof, marker_text(making, MARKER_CUT));
  locations[depth++] = location_id(making, pprof, stack.labels.process);
  struct pprof_message sample;
  pprof_begin_sample(&sample, locations, depth);
  pprof_add_value(&sample, stack.weight);
  pprof_write_sample(pprof, &sample);
}

/* The stacks of one event and cgroup that are still to be written. */
struct series {
  struct profile_labels labels;
  uint64_t period, start_ns;
  const uint32_t *next, *end;
};

static int write_pprof(struct making *making, struct series *series, FILE *out,
                       size_t *ret_unpacked_size) {
  struct pprof_encoder pprof;
  if (pprof_begin(&pprof, out, NAME_BYTES_MAX) < 0)
    return -ENOMEM;
  pprof_write_sample_type(&pprof, series->labels.event, series->labels.unit);
  pprof_write_period(&pprof, series->labels.event, series->labels.unit, series->period);
  pprof_write_span(&pprof, series->start_ns, making->recording->end_ns);
  const uint32_t *end = series->next + SMALLER(series->end - series->next, PART_SAMPLES_MAX);
  while (series->next < end && pprof.gzip.total_in < PART_BYTES)
    write_stack(making, &pprof, *series->next++);
  *ret_unpacked_size = pprof.gzip.total_in;
  return pprof_end(&pprof);
}

/* Of a field that holds `size` bytes. */
static size_t field_size(size_t size) {
  size_t total = size + 2;
  for (; size >= 0x80; size >>= 7)
    total++;
  return total;
}

static void begin_field(FILE *out, int field, size_t size) {
  fputc(field << 3 | 2, out);
  for (; size >= 0x80; size >>= 7)
    fputc((int)(size & 0x7f) | 0x80, out);
  fputc((int)size, out);
}

static void write_field(FILE *out, int field, const char *bytes, size_t size) {
  begin_field(out, field, size);
  fwrite(bytes, 1, size, out);
}

static size_t label_size(const char *name, const char *value) {
  return field_size(strlen(name)) + field_size(strlen(value));
}

static void measure_label(const char *name, const char *value, void *total) {
  *(size_t *)total += field_size(label_size(name, value));
}

static void write_label(const char *name, const char *value, void *out) {
  begin_field(out, SERIES_LABEL, label_size(name, value));
  write_field(out, LABEL_NAME, name, strlen(name));
  write_field(out, LABEL_VALUE, value, strlen(value));
}

static int close_buffer(FILE *buffer) {
  bool failed = ferror(buffer);
  return fclose(buffer) != 0 || failed ? -ENOMEM : 0;
}

static int write_request(const struct making *making, const struct series *series,
                         const char *pprof, size_t pprof_size, struct push_profile *part) {
  FILE *out = open_memstream(&part->body, &part->size);
  if (!out)
    return -ENOMEM;
  size_t labels_size = 0;
  labels_visit(&series->labels, making->own_labels, measure_label, &labels_size);
  part->unpacked_size += labels_size;
  begin_field(out, REQUEST_SERIES, labels_size + field_size(field_size(pprof_size)));
  labels_visit(&series->labels, making->own_labels, write_label, out);
  begin_field(out, SERIES_SAMPLE, field_size(pprof_size));
  write_field(out, SAMPLE_PROFILE, pprof, pprof_size);
  return close_buffer(out);
}

static int add_part(struct making *making, struct series *series) {
  struct push_profiles *profiles = making->profiles;
  if (array_reserve(&profiles->items, &profiles->capacity, profiles->count + 1,
                    sizeof *profiles->items) < 0)
    return -ENOMEM;
  struct push_profile *part = &profiles->items[profiles->count++];
  *part = (struct push_profile){0};
  snprintf(part->event, sizeof part->event, "%s", series->labels.event);
  snprintf(part->service, sizeof part->service, "%s", series->labels.service);
  CLEANUP_FREE char *pprof = NULL;
  size_t pprof_size;
  FILE *out = open_memstream(&pprof, &pprof_size);
  if (!out)
    return -ENOMEM;
  int error = write_pprof(making, series, out, &part->unpacked_size);
  if (close_buffer(out) < 0 || error < 0)
    return -ENOMEM;
  return write_request(making, series, pprof, pprof_size, part);
}

static int add_series(struct making *making, const uint32_t *first, const uint32_t *end) {
  const struct recording *recording = making->recording;
  const struct profile *profile = &recording->profile;
  struct stack_labels labels = stack_table_at(&making->stacks, *first).labels;
  struct series series = {.period = profile->events[labels.event].shortest_period,
                          .start_ns = recording->start_ns,
                          .next = first,
                          .end = end};
  labels_init(&series.labels, profile, labels.event, profile_text(profile, labels.cgroup),
              recording->host);
  int error = 0;
  for (; series.next < series.end && !error; series.start_ns += PART_SPACING_NS)
    error = add_part(making, &series);
  return error;
}

int push_profiles_make(struct push_profiles *profiles, const struct recording *recording,
                       const struct string_list *own_labels) {
  __attribute__((cleanup(making_deinit))) struct making making = {
      .recording = recording, .own_labels = own_labels, .profiles = profiles};
  stack_table_init(&making.stacks, SIZE_MAX);
  int error = gather_stacks(&making);
  size_t count = making.stacks.count;
  making.order = calloc(count + 1, sizeof *making.order);
  making.locations = calloc(marker_text(&making, MARKER_COUNT), sizeof *making.locations);
  if (error < 0 || !making.order || !making.locations)
    return -ENOMEM;
  for (uint32_t id = 0; id < count; id++)
    making.order[id] = id;
  qsort_r(making.order, count, sizeof *making.order, compare_stacks, &making.stacks);
  for (size_t first = 0, end = 0; first < count && !error; first = end) {
    uint64_t series = series_of(&making.stacks, making.order[first]);
    while (end < count && series_of(&making.stacks, making.order[end]) == series)
      end++;
    error = add_series(&making, making.order + first, making.order + end);
  }
  return error;
}

void push_profiles_deinit(struct push_profiles *profiles) {
  for (size_t i = 0; i < profiles->count; i++)
    free(profiles->items[i].body);
  free(profiles->items);
  *profiles = (struct push_profiles){0};
}
