#include "perfdata/perfdata.h"

#include "base/drops.h"
#include "base/log.h"
#include "perfdata/compressed.h"
#include "perfdata/format.h"
#include "perfdata/order.h"
#include "perfdata/replay.h"

#include <errno.h>
#include <inttypes.h>

#define ORDER_MAX_BYTES (32 * MIB)
#define PROGRESS_STEP (4 * MIB)

struct reader {
  const struct perfdata_options *options;
  struct problem *problem;
  struct capture_input input;
  struct capture capture;
  struct compressed compressed;
  struct order order;
  struct replay replay;
  uint64_t unclaimed;         /* records of no known event */
  uint64_t unknown;           /* records of a kind that is newer than we are */
  uint64_t unreadable_before; /* files, of any capture read earlier */
  bool has_hardware_trace;
  uint64_t aligned[(RECORD_SIZE_MAX + 1) / sizeof(uint64_t)];
};

static int deliver(const struct held_record *record, void *context) {
  struct reader *reader = context;
  const uint8_t *bytes = record->bytes;
  if (!record->copied)
    input_use(&reader->input, bytes, record->size);
  /* Records of odd sizes, as pipes and -z have, displace all that follow. */
  if ((uintptr_t)bytes % sizeof(uint64_t))
    bytes = memcpy(reader->aligned, bytes, record->size);
  return replay_add(&reader->replay, reader->capture.events.items[record->event], bytes,
                    record->size, reader->problem);
}

static int queue_record(struct reader *reader, struct held_record record) {
  const struct capture_event *event =
      events_locate(&reader->capture.events, record.bytes, record.size, &record.time_ns);
  if (!event) {
    reader->unclaimed++;
    return 0;
  }
  record.event = event->index;
  /* What perf made up about running processes has no time, and holds from the start. */
  if (record.time_ns && record.time_ns != UINT64_MAX && event->attr.sample_id_all)
    return order_add(&reader->order, record);
  return deliver(&record, reader);
}

/* `mapped` says that the bytes lie in the mapped file, and so will last. */
static int take_record(struct reader *reader, const uint8_t *bytes, bool mapped) {
  struct perf_event_header header;
  memcpy(&header, bytes, sizeof header);
  if (header.type > TOOL_RECORD_LAST_KNOWN ||
      (header.type > KERNEL_RECORD_LAST_KNOWN && header.type < TOOL_RECORD_FIRST)) {
    reader->unknown++;
    return 0;
  }
  if (header.type < TOOL_RECORD_FIRST)
    return queue_record(
        reader, (struct held_record){.bytes = bytes, .size = header.size, .copied = !mapped});
  if (header.type == TOOL_RECORD_FINISHED_ROUND)
    return order_end_round(&reader->order);
  return capture_read_record(&reader->capture, bytes, reader->problem);
}

static int damaged(struct reader *reader, const char *what) {
  return problem_set(reader->problem, -EBADMSG, "the capture is damaged: at byte %" PRIu64 ", %s",
                     reader->input.position, what);
}

static int take_compressed(struct reader *reader, uint32_t type, struct cursor body) {
  uint64_t size = type == TOOL_RECORD_COMPRESSED2 ? cursor_u64(&body) : body.left;
  const void *payload = cursor_take(&body, size, 1);
  if (!payload)
    return damaged(reader, "compressed data is longer than its record");
  int error = compressed_feed(&reader->compressed, payload, size);
  while (error >= 0) {
    const uint8_t *bytes;
    int found = compressed_next(&reader->compressed, &bytes);
    if (found <= 0)
      return found < 0 ? damaged(reader, "compressed data does not expand to records") : 0;
    error = take_record(reader, bytes, false);
  }
  return error;
}

/* It follows a record of `record_size` bytes. The names come near its start. */
static int take_tracing_data(struct reader *reader, size_t record_size, size_t size) {
  const uint8_t *bytes;
  size = SMALLER(size, INPUT_PEEK_MAX - record_size);
  int error = input_peek(&reader->input, record_size + size, &bytes);
  if (error == 0)
    events_read_tracing_data(&reader->capture.events, cursor_over(bytes + record_size, size));
  return error;
}

/* Returns through `ret_trailing` how many bytes follow the record that its size leaves out. */
static int read_body(struct reader *reader, struct perf_event_header header,
                     uint64_t *ret_trailing) {
  const uint8_t *bytes;
  int error = input_peek(&reader->input, header.size, &bytes);
  if (error < 0)
    return error;
  struct cursor body = cursor_over(bytes + sizeof header, header.size - sizeof header);
  switch (header.type) {
  case TOOL_RECORD_COMPRESSED:
  case TOOL_RECORD_COMPRESSED2:
    return take_compressed(reader, header.type, body);
  case TOOL_RECORD_TRACING_DATA:
    *ret_trailing = cursor_u32(&body);
    return take_tracing_data(reader, header.size, *ret_trailing);
  case TOOL_RECORD_AUXTRACE:
    reader->has_hardware_trace = true;
    *ret_trailing = cursor_u64(&body);
    return 0;
  default:
    return take_record(reader, bytes, reader->input.mapped);
  }
}

/* 1 after a record, 0 at the end. */
static int read_record(struct reader *reader) {
  struct capture_input *input = &reader->input;
  uint64_t end = reader->capture.piped ? UINT64_MAX : reader->capture.data_end;
  if (input->position >= end)
    return 0;
  struct perf_event_header header;
  const uint8_t *bytes;
  int error = input_peek(input, sizeof header, &bytes);
  if (error < 0)
    return error == -ENODATA && reader->capture.piped && !input_has_leftover(input) ? 0 : error;
  memcpy(&header, bytes, sizeof header);
  if (header.size < sizeof header || header.size > end - input->position)
    return damaged(reader, "a record has an impossible size");
  uint64_t trailing = 0;
  error = read_body(reader, header, &trailing);
  if (error >= 0)
    error = input_skip(input, header.size);
  if (error >= 0)
    error = input_skip(input, trailing);
  return error < 0 ? error : 1;
}

static int read_records(struct reader *reader) {
  const struct perfdata_options *options = reader->options;
  uint64_t shown = 0;
  int result;
  while ((result = read_record(reader)) > 0) {
    if (options->progress && reader->input.position - shown >= PROGRESS_STEP) {
      shown = reader->input.position;
      options->progress(shown, reader->input.size, options->context);
    }
  }
  if (result < 0)
    return result;
  if (!reader->capture.events.count)
    return problem_set(reader->problem, -EBADMSG,
                       "the capture is cut short: it ends before it describes any event");
  result = order_finish(&reader->order);
  if (result >= 0 && reader->capture.threaded && !reader->replay.samples)
    return problem_set(reader->problem, -ENOTSUP,
                       "the capture is spread over several files by perf record --threads; join "
                       "them with: perf inject -i DIRECTORY -o JOINED");
  return result;
}

static void warn_of_omissions(const struct reader *reader) {
  uint64_t unusable = reader->unclaimed + reader->replay.malformed;
  if (unusable)
    log_message(LOG_LEVEL_WARNING, "left out %" PRIu64 " malformed records of the capture",
                unusable);
  if (reader->unknown)
    log_message(LOG_LEVEL_WARNING,
                "left out %" PRIu64 " records of kinds that a newer perf or kernel has added",
                reader->unknown);
  replay_warn_of_omissions(&reader->replay);
  uint64_t unreadable = drops_total(DROP_UNREADABLE_FILES) - reader->unreadable_before;
  if (unreadable)
    log_message(LOG_LEVEL_WARNING,
                "left out the names in %" PRIu64 " of the sampled files; they are missing here, "
                "changed or unreadable. On the capture's machine, `perf archive` packs them for "
                "~/.debug",
                unreadable);
  if (compressed_inside_record(&reader->compressed))
    log_message(LOG_LEVEL_WARNING, "left out the last compressed record, which is cut short");
  if (reader->order.late)
    log_message(LOG_LEVEL_WARNING,
                "%" PRIu64 " records came too late to be put in order within %zu MiB, so samples "
                "near the start or end of a process may lack names",
                reader->order.late, ORDER_MAX_BYTES / MIB);
  if (reader->has_hardware_trace)
    log_message(LOG_LEVEL_WARNING, "left out the capture's hardware trace (Intel PT, Arm SPE); "
                                   "perf inject --itrace turns one into samples");
}

/* Failures that every step can meet get their words here. */
static int explain(const struct reader *reader, int error) {
  if (reader->problem->text[0])
    return error;
  if (error == -ENODATA)
    return problem_set(reader->problem, -EBADMSG,
                       "the capture is cut short, in the record at byte %" PRIu64,
                       reader->input.position);
  return problem_set(reader->problem, error, "%s", strerror(-error));
}

bool perfdata_has_magic(int fd) {
  char magic[CAPTURE_MAGIC_SIZE];
  return pread(fd, magic, sizeof magic, 0) == sizeof magic &&
         memcmp(magic, CAPTURE_MAGIC, sizeof magic) == 0;
}

int perfdata_read(int fd, const struct perfdata_options *options, struct recording **ret,
                  struct problem *problem) {
  CLEANUP_FREE struct reader *reader = calloc(1, sizeof *reader);
  if (!reader)
    return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  reader->options = options;
  reader->problem = problem;
  reader->unreadable_before = drops_total(DROP_UNREADABLE_FILES);
  problem->text[0] = '\0';
  int error = input_init(&reader->input, fd);
  capture_init(&reader->capture);
  order_init(&reader->order, ORDER_MAX_BYTES, deliver, reader);
  replay_init(&reader->replay, options, &reader->capture, reader->input.modified_ns);

  if (error >= 0)
    error = capture_read_header(&reader->capture, &reader->input, problem);
  if (error >= 0)
    error = read_records(reader);
  if (error >= 0)
    error = replay_finish(&reader->replay, ret, problem);
  if (error >= 0)
    warn_of_omissions(reader);
  else
    error = explain(reader, error);

  replay_deinit(&reader->replay);
  order_deinit(&reader->order);
  compressed_deinit(&reader->compressed);
  capture_deinit(&reader->capture);
  input_deinit(&reader->input);
  return error;
}
