#include "output/snapshots/decode.h"

#include "base/drops.h"
#include "output/snapshots/rows.h"
#include "output/snapshots/vocabulary.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct decoder {
  struct recording *summary;
  struct stack_tables *tables;
  struct problem *problem;
  const struct member *member; /* NULL in one that this release does not know */
  bool format_seen;
  int version;                      /* 0 until it is seen */
  uint32_t path[PROFILE_DEPTH_MAX]; /* the nodes of the last stack, outermost first */
  size_t depth;
};

/* `read` returns -EBADMSG or leaves the row malformed when it makes no sense. */
struct member {
  const char *key;
  int (*read)(struct decoder *decoder, struct row *row);
  size_t offset; /* of an integer in struct recording */
};

/* One that is too large for any table stays so. */
static uint32_t row_index(struct row *row) {
  uint64_t index = row_integer(row);
  return (uint32_t)SMALLER(index, UINT32_MAX);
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
  decoder->version = version > SNAPSHOT_VERSION ? 0 : (int)version;
  return 0;
}

static int read_host(struct decoder *decoder, struct row *row) {
  snprintf(decoder->summary->host, sizeof decoder->summary->host, "%s", row_text(row));
  return 0;
}

static int read_integer(struct decoder *decoder, struct row *row) {
  *(uint64_t *)((char *)decoder->summary + decoder->member->offset) = row_integer(row);
  return 0;
}

static int read_slowdown(struct decoder *decoder, struct row *row) {
  decoder->summary->max_slowdown = row_real(row);
  return 0;
}

static int read_counter(struct decoder *decoder, struct row *row) {
  int family = vocabulary_value(&counter_family_words, row_text(row));
  struct recorded_counter counter = {.family = family};
  snprintf(counter.name, sizeof counter.name, "%s", row_text(row));
  counter.sum = row_real(row);
  counter.weight = row_real(row);
  if (family >= 0 && !row->malformed)
    recording_add_counter(decoder->summary, &counter);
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
    if (__builtin_add_overflow(ret->weight, weight, &ret->weight))
      row->malformed = true;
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
  struct histogram *histogram = latencies_get(&decoder->summary->latencies, kind, name, scope);
  if (histogram)
    histogram_merge(histogram, &read);
  else
    drops_add(DROP_LATENCY_SAMPLES, read.samples);
  return 0;
}

static int read_event(struct decoder *decoder, struct row *row) {
  struct profile_event event = {0};
  snprintf(event.name, sizeof event.name, "%s", row_text(row));
  int unit = vocabulary_value(&unit_words, row_text(row));
  if (unit < 0)
    return -EBADMSG;
  event.unit = unit;
  event.shortest_period = row_integer(row);
  event.samples = row_integer(row);
  event.weight = row_integer(row);
  return tables_add_event(decoder->tables, &event);
}

static int read_text(struct decoder *decoder, struct row *row) {
  return tables_add_text(decoder->tables, row_text(row));
}

static int read_frame(struct decoder *decoder, struct row *row) {
  struct profile_frame frame;
  frame.function = row_index(row);
  frame.file = row_index(row);
  frame.build_id = row_index(row);
  int kind = vocabulary_value(&frame_kind_words, row_text(row));
  frame.kind = kind < 0 ? FRAME_USER : (uint32_t)kind;
  frame.address = row_integer(row);
  return tables_add_frame(decoder->tables, &frame);
}

static int read_labels(struct decoder *decoder, struct row *row) {
  struct stack_labels labels = {.event = row_index(row)};
  labels.process = row_index(row);
  labels.cgroup = row_index(row);
  labels.task = row_index(row);
  labels.cut = row_integer(row) != 0;
  if (row->left)
    labels.thread = row_index(row);
  return tables_add_labels(decoder->tables, &labels);
}

static uint32_t path_end(const struct decoder *decoder) {
  return decoder->depth ? decoder->path[decoder->depth - 1] : TABLES_NO_NODE;
}

/* Replaces all but the shared callers of the last stack. */
static int read_path(struct decoder *decoder, struct row *row) {
  uint64_t shared = row_integer(row);
  if (shared > decoder->depth)
    return -EBADMSG;
  decoder->depth = shared;
  while (row->left) {
    int error = tables_add_node(decoder->tables, row_index(row), path_end(decoder));
    if (error < 0)
      return error;
    decoder->path[decoder->depth++] = (uint32_t)decoder->tables->node_count - 1;
  }
  return 0;
}

static int read_stack(struct decoder *decoder, struct row *row) {
  struct table_stack stack = {.labels = row_index(row)};
  stack.samples = row_integer(row);
  stack.weight = row_integer(row);
  int error = read_path(decoder, row);
  stack.leaf = path_end(decoder);
  return error < 0 ? error : tables_add_stack(decoder->tables, &stack);
}

#define INTEGER_MEMBER(name) #name, read_integer, offsetof(struct recording, name)

static const struct member members[] = {
    {"format", read_format, 0},       {"version", read_version, 0},
    {"host", read_host, 0},           {INTEGER_MEMBER(start_ns)},
    {INTEGER_MEMBER(end_ns)},         {INTEGER_MEMBER(samples)},
    {INTEGER_MEMBER(gap_ns)},         {INTEGER_MEMBER(overlap_ns)},
    {INTEGER_MEMBER(lost)},           {INTEGER_MEMBER(memload_threshold_cycles)},
    {INTEGER_MEMBER(memload_period)}, {"max_slowdown", read_slowdown, 0},
    {"counters", read_counter, 0},    {"latencies", read_latency, 0},
    {"events", read_event, 0},        {"texts", read_text, 0},
    {"frames", read_frame, 0},        {"labels", read_labels, 0},
    {"stacks", read_stack, 0},
};

static int require_identity(const struct decoder *decoder) {
  if (decoder->format_seen && decoder->version)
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
  return error;
}

int decode_json(const void *bytes, size_t size, struct snapshot *snapshot,
                struct problem *problem) {
  struct decoder decoder = {
      .summary = snapshot->summary, .tables = &snapshot->tables, .problem = problem};
  int error = rows_read(bytes, size, &(struct row_handler){on_member, on_row, &decoder}, problem);
  if (!error)
    error = require_identity(&decoder);
  return error < 0 ? error : decoder.version;
}
