#include "output/snapshots/snapshot.h"

#include "base/array.h"
#include "base/drops.h"
#include "output/snapshots/rows.h"
#include "output/snapshots/vocabulary.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Stands for what did not fit in the recording. */
#define NO_ID UINT32_MAX
#define LIST_LENGTH_MAX ((size_t)1 << 24)

/* For each index in the file, the id in the recording. */
struct id_list {
  uint32_t *ids;
  size_t count, capacity;
};

struct file_event {
  uint32_t id;
  uint64_t samples, weight; /* that no stack has accounted for yet */
};

struct file_labels {
  struct stack_labels labels; /* `event` is the index in the file */
  bool fitted;
};

struct decoder {
  struct recording *into;
  struct problem *problem;
  const struct member *member; /* NULL in one that this release does not know */
  bool format_seen, version_seen;
  struct recording header; /* the single values alone */
  struct file_event events[PROFILE_EVENTS_MAX];
  size_t event_count;
  struct id_list texts, frames;
  struct file_labels *labels;
  size_t label_count, label_capacity;
  uint32_t path[PROFILE_DEPTH_MAX]; /* the last stack, in the final `depth` places, leaf first */
  size_t depth;
};

/* `read` returns -EBADMSG or leaves the row malformed when it makes no sense. */
struct member {
  const char *key;
  int (*read)(struct decoder *decoder, struct row *row);
  size_t offset; /* of an integer in struct recording */
};

static int id_list_add(struct id_list *list, uint32_t id) {
  if (list->count == LIST_LENGTH_MAX)
    return -EBADMSG;
  int error = array_reserve(&list->ids, &list->capacity, list->count + 1, sizeof *list->ids);
  if (!error)
    list->ids[list->count++] = id;
  return error;
}

static uint32_t row_id(struct row *row, const struct id_list *list) {
  uint64_t index = row_integer(row);
  row->malformed |= index >= list->count;
  return row->malformed ? NO_ID : list->ids[index];
}

static int read_format(struct decoder *decoder, struct row *row) {
  decoder->format_seen = strcmp(row_text(row), SNAPSHOT_FORMAT) == 0;
  return 0;
}

static int read_version(struct decoder *decoder, struct row *row) {
  uint64_t version = row_integer(row);
  if (decoder->format_seen && version > SNAPSHOT_VERSION)
    return problem_set(decoder->problem, -EPROTONOSUPPORT,
                       "snapshot format %" PRIu64
                       " needs a newer cpustall: this one reads up to %d",
                       version, SNAPSHOT_VERSION);
  decoder->version_seen = version > 0;
  return 0;
}

static int read_host(struct decoder *decoder, struct row *row) {
  snprintf(decoder->header.host, sizeof decoder->header.host, "%s", row_text(row));
  return 0;
}

static int read_integer(struct decoder *decoder, struct row *row) {
  *(uint64_t *)((char *)&decoder->header + decoder->member->offset) = row_integer(row);
  return 0;
}

static int read_counter(struct decoder *decoder, struct row *row) {
  int family = vocabulary_value(&counter_family_words, row_text(row));
  struct recorded_counter counter = {.family = family};
  snprintf(counter.name, sizeof counter.name, "%s", row_text(row));
  counter.sum = row_real(row);
  counter.weight = row_real(row);
  if (family >= 0 && !row->malformed)
    recording_add_counter(decoder->into, &counter);
  return 0;
}

static void read_histogram(struct row *row, struct histogram *ret) {
  ret->samples = row_integer(row);
  ret->sum = row_integer(row);
  ret->max = row_integer(row);
  ret->slow_samples = row_integer(row);
  ret->weighted_sum = row_real(row);
  while (row->left) {
    size_t bin = histogram_bin_of(row_integer(row));
    uint64_t weight = row_integer(row);
    ret->bins[bin] += weight;
    row->malformed |= __builtin_add_overflow(ret->weight, weight, &ret->weight);
  }
}

static int read_latency(struct decoder *decoder, struct row *row) {
  int kind = vocabulary_value(&latency_kind_words, row_text(row));
  const char *name = row_text(row);
  int scope_kind = vocabulary_value(&scope_kind_words, row_text(row));
  struct scope scope = {.kind = scope_kind};
  scope.number = (int)row_integer(row);
  scope.cgroup = row_text(row);
  struct histogram read = {0};
  read_histogram(row, &read);
  if (kind < 0 || scope_kind < 0 || row->malformed)
    return 0;
  struct histogram *histogram = latencies_get(&decoder->into->latencies, kind, name, scope);
  if (histogram)
    histogram_merge(histogram, &read);
  else
    drops_add(DROP_LATENCY_SAMPLES, read.samples);
  return 0;
}

static int read_event(struct decoder *decoder, struct row *row) {
  struct profile *profile = &decoder->into->profile;
  const char *name = row_text(row);
  int unit = vocabulary_value(&unit_words, row_text(row));
  uint64_t period = row_integer(row);
  if (unit < 0 || decoder->event_count == PROFILE_EVENTS_MAX)
    return -EBADMSG;
  struct file_event *event = &decoder->events[decoder->event_count++];
  event->samples = row_integer(row);
  event->weight = row_integer(row);
  if (profile_add_event(profile, name, unit, &event->id) < 0)
    event->id = NO_ID;
  else
    profile_note_period(profile, event->id, period);
  return 0;
}

static int read_text(struct decoder *decoder, struct row *row) {
  uint32_t id;
  int error = profile_add_text(&decoder->into->profile, row_text(row), &id);
  return error == -ENOMEM ? error : id_list_add(&decoder->texts, error ? NO_ID : id);
}

static int read_frame(struct decoder *decoder, struct row *row) {
  struct profile_frame frame;
  frame.function = row_id(row, &decoder->texts);
  frame.file = row_id(row, &decoder->texts);
  frame.build_id = row_id(row, &decoder->texts);
  int kind = vocabulary_value(&frame_kind_words, row_text(row));
  frame.kind = kind < 0 ? FRAME_USER : (uint32_t)kind;
  frame.address = row_integer(row);
  if (frame.function == PROFILE_NO_TEXT)
    return -EBADMSG;
  uint32_t id;
  int error = frame.function == NO_ID || frame.file == NO_ID || frame.build_id == NO_ID
                  ? -ENOSPC
                  : profile_add_frame(&decoder->into->profile, &frame, &id);
  return error == -ENOMEM ? error : id_list_add(&decoder->frames, error ? NO_ID : id);
}

static int read_labels(struct decoder *decoder, struct row *row) {
  uint64_t event = row_integer(row);
  if (event >= decoder->event_count || decoder->label_count == LIST_LENGTH_MAX)
    return -EBADMSG;
  struct stack_labels labels = {.event = (uint32_t)event};
  labels.process = row_id(row, &decoder->texts);
  labels.cgroup = row_id(row, &decoder->texts);
  labels.task = row_id(row, &decoder->texts);
  labels.cut = row_integer(row) != 0;
  int error = array_reserve(&decoder->labels, &decoder->label_capacity, decoder->label_count + 1,
                            sizeof *decoder->labels);
  if (!error)
    decoder->labels[decoder->label_count++] = (struct file_labels){
        labels, labels.process != NO_ID && labels.cgroup != NO_ID && labels.task != NO_ID};
  return error;
}

/* Replaces all but the shared callers of the last stack. */
static int read_path(struct decoder *decoder, struct row *row) {
  uint64_t shared = row_integer(row);
  if (shared > decoder->depth || shared + row->left > PROFILE_DEPTH_MAX)
    return -EBADMSG;
  for (decoder->depth = shared; row->left; decoder->depth++)
    decoder->path[PROFILE_DEPTH_MAX - 1 - decoder->depth] = row_id(row, &decoder->frames);
  return row->malformed || !decoder->depth ? -EBADMSG : 0;
}

static int read_stack(struct decoder *decoder, struct row *row) {
  uint64_t index = row_integer(row);
  struct profile_stack stack;
  stack.samples = row_integer(row);
  stack.weight = row_integer(row);
  if (index >= decoder->label_count || read_path(decoder, row) < 0)
    return -EBADMSG;
  const struct file_labels *labels = &decoder->labels[index];
  struct file_event *event = &decoder->events[labels->labels.event];
  if (__builtin_sub_overflow(event->samples, stack.samples, &event->samples) ||
      __builtin_sub_overflow(event->weight, stack.weight, &event->weight))
    return -EBADMSG;
  stack.labels = labels->labels;
  stack.labels.event = event->id;
  stack.frames = decoder->path + PROFILE_DEPTH_MAX - decoder->depth;
  stack.depth = labels->fitted ? decoder->depth : 0;
  for (size_t i = 0; i < stack.depth; i++)
    if (stack.frames[i] == NO_ID)
      stack.depth = 0;
  if (event->id != NO_ID)
    profile_add_stack(&decoder->into->profile, &stack);
  else
    drops_add(DROP_FOLDED_STACKS, stack.samples);
  return 0;
}

#define INTEGER_MEMBER(name) #name, read_integer, offsetof(struct recording, name)

static const struct member members[] = {
    {"format", read_format, 0},       {"version", read_version, 0},
    {"host", read_host, 0},           {INTEGER_MEMBER(start_ns)},
    {INTEGER_MEMBER(end_ns)},         {INTEGER_MEMBER(samples)},
    {INTEGER_MEMBER(lost)},           {INTEGER_MEMBER(memload_threshold_cycles)},
    {INTEGER_MEMBER(memload_period)}, {"counters", read_counter, 0},
    {"latencies", read_latency, 0},   {"events", read_event, 0},
    {"texts", read_text, 0},          {"frames", read_frame, 0},
    {"labels", read_labels, 0},       {"stacks", read_stack, 0},
};

static int require_identity(const struct decoder *decoder) {
  if (decoder->format_seen && decoder->version_seen)
    return 0;
  return problem_set(decoder->problem, -EBADMSG,
                     "not a snapshot: it does not begin with our format and version");
}

static int on_member(void *context, const char *key) {
  struct decoder *decoder = context;
  decoder->member = NULL;
  for (size_t i = 0; i < ARRAY_LENGTH(members); i++)
    if (strcmp(members[i].key, key) == 0)
      decoder->member = &members[i];
  return strcmp(key, "format") == 0 || strcmp(key, "version") == 0 ? 0 : require_identity(decoder);
}

static int on_row(void *context, struct row *row) {
  struct decoder *decoder = context;
  const struct member *member = decoder->member;
  if (!member)
    return 0;
  int error = member->read(decoder, row);
  if (error == -EBADMSG || row->malformed)
    return problem_set(decoder->problem, -EBADMSG, "damaged snapshot: bad value in \"%s\"",
                       member->key);
  return error == -ENOMEM ? problem_set(decoder->problem, error, "%s", strerror(ENOMEM)) : error;
}

/* What the stacks left of each event's totals had already been folded when it was written. */
static void add_totals(struct decoder *decoder) {
  for (size_t i = 0; i < decoder->event_count; i++) {
    const struct file_event *event = &decoder->events[i];
    if (event->id == NO_ID)
      continue;
    decoder->into->profile.events[event->id].samples += event->samples;
    decoder->into->profile.events[event->id].weight += event->weight;
  }
  recording_merge(decoder->into, &decoder->header);
}

int snapshot_decode(int fd, struct recording *into, struct problem *problem) {
  struct decoder decoder = {.into = into, .problem = problem};
  int error = rows_read(fd, &(struct row_handler){on_member, on_row, &decoder}, problem);
  if (!error)
    error = require_identity(&decoder);
  if (!error)
    add_totals(&decoder);
  free(decoder.texts.ids);
  free(decoder.frames.ids);
  free(decoder.labels);
  return error;
}
