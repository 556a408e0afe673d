#include "output/snapshots/snapshot.h"

#include "output/snapshots/json.h"
#include "output/snapshots/packed.h"
#include "output/snapshots/vocabulary.h"

#include <endian.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <zstd.h>

/* Little repeats over a long distance, so a small window costs little and saves memory. */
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
  while (size) {
    if (encoder->text_size == sizeof encoder->text)
      compress_text(encoder, ZSTD_e_continue);
    size_t taken = SMALLER(size, sizeof encoder->text - encoder->text_size);
    memcpy(encoder->text + encoder->text_size, text, taken);
    encoder->text_size += taken;
    text += taken;
    size -= taken;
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
  json_member_integer(json, "gap_ns", recording->gap_ns);
  json_member_integer(json, "overlap_ns", recording->overlap_ns);
  json_member_integer(json, "samples", recording->samples);
  json_member_integer(json, "lost", recording->lost);
  json_member_integer(json, "memload_threshold_cycles", recording->memload_threshold_cycles);
  json_member_integer(json, "memload_period", recording->memload_period);
  json_string(json, "max_slowdown");
  json_real(json, recording->max_slowdown, 17);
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

static int put_json(struct encoder *encoder, const struct recording *recording) {
  encoder->json = json_writer_init(&encoder->writer, take_text, encoder);
  yajl_gen_map_open(encoder->json);
  put_header(encoder, recording);
  put_counters(encoder, recording);
  put_latencies(encoder, &recording->latencies);
  put_events(encoder, &recording->profile);
  yajl_gen_map_close(encoder->json);
  take_text(encoder, "\n", 1);
  compress_text(encoder, ZSTD_e_end);
  return encoder->error;
}

/* `out` has room for the worst case, so each call takes all of its input. */
static int compress_packed(ZSTD_CCtx *compressor, const struct packed *packed,
                           ZSTD_outBuffer *out) {
  ZSTD_inBuffer in = {packed->bytes, packed->texts_size, 0};
  ZSTD_CCtx_setPledgedSrcSize(compressor, packed->size);
  if (ZSTD_compressStream2(compressor, out, &in, ZSTD_e_flush) != 0)
    return -ENOMEM;
  in.size = packed->size;
  return ZSTD_compressStream2(compressor, out, &in, ZSTD_e_end) == 0 ? 0 : -ENOMEM;
}

static int put_packed(struct encoder *encoder, const struct packed *packed) {
  uint32_t header[2];
  size_t bound = sizeof header + ZSTD_compressBound(packed->texts_size) +
                 ZSTD_compressBound(packed->size - packed->texts_size);
  CLEANUP_FREE char *frame = malloc(bound);
  ZSTD_outBuffer out = {frame, bound, sizeof header};
  if (!frame || compress_packed(encoder->compressor, packed, &out) < 0)
    return -ENOMEM;
  header[0] = htole32(SNAPSHOT_STACKS_MAGIC);
  header[1] = htole32((uint32_t)(out.pos - sizeof header));
  memcpy(frame, header, sizeof header);
  return write_fully(encoder->fd, frame, out.pos);
}

static int put_recording(struct encoder *encoder, const struct recording *recording) {
  struct packed packed = {0};
  int error = put_json(encoder, recording);
  if (!error)
    error = packed_write(&recording->profile, &packed);
  if (!error)
    error = put_packed(encoder, &packed);
  free(packed.bytes);
  return error;
}

int snapshot_encode(int fd, const struct recording *recording) {
  CLEANUP_FREE struct encoder *encoder = malloc(sizeof *encoder);
  if (!encoder)
    return -ENOMEM;
  /* The buffers are not cleared, so that the pages that no snapshot needs are never touched. */
  memset(encoder, 0, offsetof(struct encoder, text));
  encoder->fd = fd;
  encoder->compressor = ZSTD_createCCtx();
  if (!encoder->compressor)
    return -ENOMEM;
  ZSTD_CCtx_setParameter(encoder->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
  ZSTD_CCtx_setParameter(encoder->compressor, ZSTD_c_windowLog, COMPRESSION_WINDOW_LOG);
  ZSTD_CCtx_setParameter(encoder->compressor, ZSTD_c_checksumFlag, 1);
  int error = put_recording(encoder, recording);
  ZSTD_freeCCtx(encoder->compressor);
  return error;
}
