#include "output/snapshots/snapshot.h"

#include "output/snapshots/json.h"
#include "output/snapshots/vocabulary.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <zstd.h>

/* Rows repeat only their neighbours, so a small window costs little and saves memory. */
#define COMPRESSION_LEVEL 1
#define COMPRESSION_WINDOW_LOG 17

struct encoder {
  int fd, error;
  ZSTD_CCtx *compressor;
  struct json_writer writer;
  yajl_gen json;
  size_t text_size;
  char text[16 * KIB], compressed[16 * KIB];
  char escaped[3 * SNAPSHOT_TEXT_MAX + 1];
};

/* Small enough to sort, with what a comparison needs at hand. */
struct sorted_stack {
  const uint32_t *frames;
  uint32_t id, labels, depth;
};

static int write_fully(int fd, const char *bytes, size_t size) {
  while (size) {
    ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes, size));
    if (count <= 0)
      return count ? -errno : -EIO;
    bytes += count;
    size -= (size_t)count;
  }
  return 0;
}

static void compress_text(struct encoder *encoder, ZSTD_EndDirective directive) {
  ZSTD_inBuffer in = {encoder->text, encoder->text_size, 0};
  encoder->text_size = 0;
  for (bool done = false; !done && !encoder->error;) {
    ZSTD_outBuffer out = {encoder->compressed, sizeof encoder->compressed, 0};
    size_t unflushed = ZSTD_compressStream2(encoder->compressor, &out, &in, directive);
    encoder->error = ZSTD_isError(unflushed) ? -ENOMEM : write_fully(encoder->fd, out.dst, out.pos);
    done = directive == ZSTD_e_end ? !unflushed : in.pos == in.size;
  }
}

static void take_text(void *context, const char *text, size_t size) {
  struct encoder *encoder = context;
  while (size--) {
    if (encoder->text_size == sizeof encoder->text)
      compress_text(encoder, ZSTD_e_continue);
    encoder->text[encoder->text_size++] = *text++;
  }
}

/* Names are bytes, which JSON cannot hold, and the hash in a series name needs them exact. */
static void put_name(struct encoder *encoder, const char *name) {
  char *at = encoder->escaped;
  for (size_t i = 0; name[i] && i < SNAPSHOT_TEXT_MAX; i++) {
    unsigned char byte = (unsigned char)name[i];
    if (byte < ' ' || byte > '~' || byte == '%')
      at += sprintf(at, "%%%02X", byte);
    else
      *at++ = (char)byte;
  }
  *at = '\0';
  json_string(encoder->json, encoder->escaped);
}

static void put_header(struct encoder *encoder, const struct recording *recording) {
  yajl_gen json = encoder->json;
  json_member_string(json, "format", SNAPSHOT_FORMAT);
  json_member_integer(json, "version", SNAPSHOT_VERSION);
  json_string(json, "host");
  put_name(encoder, recording->host);
  json_member_integer(json, "start_ns", recording->start_ns);
  json_member_integer(json, "end_ns", recording->end_ns);
  json_member_integer(json, "samples", recording->samples);
  json_member_integer(json, "lost", recording->lost);
  json_member_integer(json, "memload_threshold_cycles", recording->memload_threshold_cycles);
  json_member_integer(json, "memload_period", recording->memload_period);
}

static void put_counters(struct encoder *encoder, const struct recording *recording) {
  yajl_gen json = encoder->json;
  json_member_open_array(json, "counters");
  for (size_t i = 0; i < recording->counter_count; i++) {
    const struct recorded_counter *counter = &recording->counters[i];
    if (!isfinite(counter->sum) || !isfinite(counter->weight))
      continue;
    yajl_gen_array_open(json);
    json_string(json, vocabulary_word(&counter_family_words, counter->family));
    put_name(encoder, counter->name);
    json_real(json, counter->sum, 17);
    json_real(json, counter->weight, 17);
    yajl_gen_array_close(json);
  }
  yajl_gen_array_close(json);
}

static void put_latency(struct encoder *encoder, struct latency latency) {
  yajl_gen json = encoder->json;
  const struct histogram *histogram = latency.histogram;
  yajl_gen_array_open(json);
  json_string(json, vocabulary_word(&latency_kind_words, latency.kind));
  put_name(encoder, latency.name);
  json_string(json, vocabulary_word(&scope_kind_words, latency.scope.kind));
  json_integer(json, (uint32_t)latency.scope.number);
  put_name(encoder, latency.scope.cgroup ? latency.scope.cgroup : "");
  json_integer(json, histogram->samples);
  json_integer(json, histogram->sum);
  json_integer(json, histogram->max);
  json_integer(json, histogram->slow_samples);
  json_real(json, histogram->weighted_sum, 17);
  for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++) {
    if (!histogram->bins[bin])
      continue;
    json_integer(json, histogram_bin_edge(bin));
    json_integer(json, histogram->bins[bin]);
  }
  yajl_gen_array_close(json);
}

static void put_latencies(struct encoder *encoder, const struct latencies *latencies) {
  json_member_open_array(encoder->json, "latencies");
  for (size_t i = 0; i < latencies_count(latencies); i++)
    put_latency(encoder, latencies_at(latencies, i));
  yajl_gen_array_close(encoder->json);
}

static void put_events(struct encoder *encoder, const struct profile *profile) {
  yajl_gen json = encoder->json;
  json_member_open_array(json, "events");
  for (size_t i = 0; i < profile->event_count; i++) {
    const struct profile_event *event = &profile->events[i];
    yajl_gen_array_open(json);
    put_name(encoder, event->name);
    json_string(json, vocabulary_word(&unit_words, event->unit));
    json_integer(json, event->shortest_period);
    json_integer(json, event->samples);
    json_integer(json, event->weight);
    yajl_gen_array_close(json);
  }
  yajl_gen_array_close(json);
}

static void put_texts(struct encoder *encoder, const struct profile *profile) {
  json_member_open_array(encoder->json, "texts");
  for (uint32_t id = 0; id < profile->texts.count; id++)
    put_name(encoder, profile_text(profile, id));
  yajl_gen_array_close(encoder->json);
}

static void put_frames(yajl_gen json, const struct profile *profile) {
  json_member_open_array(json, "frames");
  for (uint32_t id = 0; id < profile->frames.count; id++) {
    struct profile_frame frame = profile_frame_at(profile, id);
    yajl_gen_array_open(json);
    json_integer(json, frame.function);
    json_integer(json, frame.file);
    json_integer(json, frame.build_id);
    json_string(json, vocabulary_word(&frame_kind_words, frame.kind));
    json_integer(json, frame.address);
    yajl_gen_array_close(json);
  }
  yajl_gen_array_close(json);
}

/* Numbers the distinct labels as it writes them, and fills `stacks`. */
static int put_labels(yajl_gen json, const struct profile *profile, struct sorted_stack *stacks) {
  struct intern seen;
  intern_init(&seen, 0, SIZE_MAX);
  int added = 0;
  json_member_open_array(json, "labels");
  for (uint32_t id = 0; id < profile->stacks.count && added >= 0; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    stacks[id] = (struct sorted_stack){stack.frames, id, 0, (uint32_t)stack.depth};
    added = intern_add(&seen, &stack.labels, sizeof stack.labels, &stacks[id].labels);
    if (added <= 0)
      continue;
    yajl_gen_array_open(json);
    json_integer(json, stack.labels.event);
    json_integer(json, stack.labels.process);
    json_integer(json, stack.labels.cgroup);
    json_integer(json, stack.labels.task);
    json_integer(json, stack.labels.cut);
    yajl_gen_array_close(json);
  }
  yajl_gen_array_close(json);
  intern_deinit(&seen);
  return SMALLER(added, 0);
}

static uint32_t shared_callers(const struct sorted_stack *a, const struct sorted_stack *b) {
  uint32_t shared = 0, most = SMALLER(a->depth, b->depth);
  while (shared < most && a->frames[a->depth - 1 - shared] == b->frames[b->depth - 1 - shared])
    shared++;
  return shared;
}

static int compare_outermost_first(const void *left, const void *right) {
  const struct sorted_stack *a = left, *b = right;
  if (a->labels != b->labels)
    return a->labels < b->labels ? -1 : 1;
  uint32_t shared = shared_callers(a, b);
  if (shared == a->depth || shared == b->depth)
    return (int)a->depth - (int)b->depth;
  return a->frames[a->depth - 1 - shared] < b->frames[b->depth - 1 - shared] ? -1 : 1;
}

/* Once sorted, a stack shares most of its callers with the one before and need not repeat them. */
static int put_stacks(yajl_gen json, const struct profile *profile) {
  size_t count = profile->stacks.count;
  CLEANUP_FREE struct sorted_stack *stacks = calloc(count + 1, sizeof *stacks);
  if (!stacks || put_labels(json, profile, stacks) < 0)
    return -ENOMEM;
  qsort(stacks, count, sizeof *stacks, compare_outermost_first);
  json_member_open_array(json, "stacks");
  for (size_t i = 0; i < count; i++) {
    struct profile_stack stack = profile_stack_at(profile, stacks[i].id);
    uint32_t shared = i ? shared_callers(&stacks[i - 1], &stacks[i]) : 0;
    yajl_gen_array_open(json);
    json_integer(json, stacks[i].labels);
    json_integer(json, stack.samples);
    json_integer(json, stack.weight);
    json_integer(json, shared);
    for (size_t left = stack.depth - shared; left; left--)
      json_integer(json, stack.frames[left - 1]);
    yajl_gen_array_close(json);
  }
  yajl_gen_array_close(json);
  return 0;
}

static int put_recording(struct encoder *encoder, const struct recording *recording) {
  encoder->json = json_writer_init(&encoder->writer, take_text, encoder);
  yajl_gen_map_open(encoder->json);
  put_header(encoder, recording);
  put_counters(encoder, recording);
  put_latencies(encoder, &recording->latencies);
  put_events(encoder, &recording->profile);
  put_texts(encoder, &recording->profile);
  put_frames(encoder->json, &recording->profile);
  int error = put_stacks(encoder->json, &recording->profile);
  if (error < 0)
    return error;
  yajl_gen_map_close(encoder->json);
  take_text(encoder, "\n", 1);
  compress_text(encoder, ZSTD_e_end);
  return encoder->error;
}

int snapshot_encode(int fd, const struct recording *recording) {
  CLEANUP_FREE struct encoder *encoder = calloc(1, sizeof *encoder);
  if (!encoder || !(encoder->compressor = ZSTD_createCCtx()))
    return -ENOMEM;
  encoder->fd = fd;
  ZSTD_CCtx_setParameter(encoder->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
  ZSTD_CCtx_setParameter(encoder->compressor, ZSTD_c_windowLog, COMPRESSION_WINDOW_LOG);
  ZSTD_CCtx_setParameter(encoder->compressor, ZSTD_c_checksumFlag, 1);
  int error = put_recording(encoder, recording);
  ZSTD_freeCCtx(encoder->compressor);
  return error;
}
