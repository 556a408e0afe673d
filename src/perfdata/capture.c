#include "perfdata/capture.h"

#include "perfdata/format.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

void capture_init(struct capture *capture) {
  *capture = (struct capture){0};
  build_ids_init(&capture->build_ids);
}

void capture_deinit(struct capture *capture) {
  events_deinit(&capture->events);
  build_ids_deinit(&capture->build_ids);
}

static int damaged(struct problem *problem, const char *part) {
  return problem_set(problem, -EBADMSG, "the capture is damaged in its %s", part);
}

static int add_event(struct capture *capture, const void *attr, size_t attr_size, struct cursor ids,
                     struct problem *problem) {
  int error = events_add(&capture->events, attr, attr_size, ids);
  if (error == -E2BIG)
    return problem_set(problem, -ENOTSUP, "the capture has more than %d events or %d event ids",
                       CAPTURE_EVENTS_MAX, CAPTURE_IDS_MAX);
  return error;
}

static void read_string(struct cursor cursor, char *ret, size_t size) {
  uint32_t length = cursor_u32(&cursor);
  const char *text = cursor_take(&cursor, length, 1);
  if (text)
    snprintf(ret, size, "%.*s", (int)SMALLER(length, size), text);
}

static void read_clock(struct capture *capture, struct cursor cursor) {
  uint32_t version = cursor_u32(&cursor);
  cursor_u32(&cursor); /* which clock */
  uint64_t wall_ns = cursor_u64(&cursor);
  capture->wall_offset_ns = wall_ns - cursor_u64(&cursor);
  capture->has_wall_clock = version == 1 && !cursor.overrun;
}

static int read_feature(struct capture *capture, uint64_t feature, struct cursor body,
                        struct problem *problem) {
  int error = 0;
  if (feature == HEADER_BUILD_ID)
    error = build_ids_read(&capture->build_ids, body);
  else if (feature == HEADER_HOSTNAME)
    read_string(body, capture->host, sizeof capture->host);
  else if (feature == HEADER_OSRELEASE)
    read_string(body, capture->release, sizeof capture->release);
  else if (feature == HEADER_ARCH)
    read_string(body, capture->architecture, sizeof capture->architecture);
  else if (feature == HEADER_EVENT_DESC)
    events_read_names(&capture->events, body);
  else if (feature == HEADER_TRACING_DATA)
    events_read_tracing_data(&capture->events, body);
  else if (feature == HEADER_CLOCK_DATA)
    read_clock(capture, body);
  return error == -EBADMSG ? damaged(problem, "table of build-ids") : error;
}

static int find_section(const struct capture_input *input, struct section section, const char *part,
                        struct cursor *ret, struct problem *problem) {
  *ret = cursor_over(NULL, 0);
  uint64_t end;
  if (__builtin_add_overflow(section.offset, section.size, &end))
    return damaged(problem, part);
  if (end > input->size)
    return problem_set(problem, -EBADMSG,
                       "the capture is cut short: it ends at byte %" PRIu64
                       ", but its %s should reach byte %" PRIu64,
                       input->size, part, end);
  *ret = cursor_over(input->bytes + section.offset, section.size);
  return 0;
}

/* Takes the next entry of a table of sections. */
static int follow_section(const struct capture_input *input, struct cursor *table, const char *part,
                          struct cursor *ret, struct problem *problem) {
  struct section section;
  cursor_copy(table, &section, sizeof section);
  return find_section(input, section, part, ret, problem);
}

static int read_events(struct capture *capture, const struct capture_input *input,
                       const struct file_header *header, struct problem *problem) {
  if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct section) ||
      header->attrs.size % header->attr_size)
    return damaged(problem, "list of events");
  size_t attr_size = header->attr_size - sizeof(struct section);
  struct cursor entries, ids;
  int error = find_section(input, header->attrs, "list of events", &entries, problem);
  while (error >= 0 && entries.left) {
    const void *attr = cursor_take(&entries, attr_size, 1);
    error = follow_section(input, &entries, "event ids", &ids, problem);
    if (error >= 0)
      error = add_event(capture, attr, attr_size, ids, problem);
  }
  return error;
}

static bool has_feature(const struct file_header *header, unsigned feature) {
  return header->features[feature / 64] >> (feature % 64) & 1;
}

static int read_features(struct capture *capture, const struct capture_input *input,
                         const struct file_header *header, struct problem *problem) {
  struct section place = {.offset = capture->data_end};
  for (unsigned feature = 0; feature < HEADER_FEAT_BITS; feature++)
    place.size += has_feature(header, feature) * sizeof(struct section);
  struct cursor table, body;
  int error = find_section(input, place, "closing tables", &table, problem);
  for (unsigned feature = 0; error >= 0 && feature < HEADER_FEAT_BITS; feature++) {
    if (!has_feature(header, feature))
      continue;
    error = follow_section(input, &table, "closing tables", &body, problem);
    if (error >= 0)
      error = read_feature(capture, feature, body, problem);
  }
  return error;
}

static int check_kind(const struct file_header *header, struct problem *problem) {
  if (!header->data.size)
    return problem_set(problem, -EBADMSG,
                       "the capture is unfinished: perf record was killed or is still running");
  if (has_feature(header, HEADER_STAT))
    return problem_set(problem, -ENOTSUP,
                       "the capture holds counts from perf stat record, and no samples");
  return 0;
}

/* The tables that give meaning to a file's records come after them. */
static int map_whole(struct capture_input *input, struct problem *problem) {
  const char *directory = getenv("TMPDIR");
  if (!directory || !directory[0])
    directory = "/var/tmp";
  int error = input->mapped ? 0 : input_map_copy(input, directory);
  if (error < 0)
    return problem_set(problem, error,
                       "a capture in file form that comes through a pipe needs a copy in %s "
                       "(TMPDIR): %s",
                       directory, strerror(-error));
  return 0;
}

static int read_file_form(struct capture *capture, struct capture_input *input,
                          struct problem *problem) {
  struct file_header header;
  struct cursor bytes;
  int error = map_whole(input, problem);
  if (error >= 0)
    error = find_section(input, (struct section){.size = sizeof header}, "header", &bytes, problem);
  if (error < 0)
    return error;
  cursor_copy(&bytes, &header, sizeof header);
  if (header.size < sizeof header)
    return damaged(problem, "header");
  capture->data_end = header.data.offset + header.data.size;
  capture->threaded = has_feature(&header, HEADER_DIR_FORMAT);
  error = check_kind(&header, problem);
  if (error >= 0)
    error = read_events(capture, input, &header, problem);
  if (error >= 0)
    error = find_section(input, header.data, "records", &bytes, problem);
  if (error >= 0)
    error = read_features(capture, input, &header, problem);
  return error < 0 ? error : input_skip(input, header.data.offset);
}

static int check_magic(struct capture_input *input, struct problem *problem) {
  const uint8_t *magic;
  int error = input_peek(input, CAPTURE_MAGIC_SIZE, &magic);
  if (error == -ENODATA && !input_has_leftover(input))
    return problem_set(problem, -EBADMSG, "it is empty");
  if (error == -ENODATA)
    return problem_set(problem, -EBADMSG, "it is too short to be a capture or a snapshot");
  if (error < 0 || memcmp(magic, CAPTURE_MAGIC, CAPTURE_MAGIC_SIZE) == 0)
    return error;
  if (memcmp(magic, CAPTURE_MAGIC_SWAPPED, CAPTURE_MAGIC_SIZE) == 0)
    return problem_set(problem, -ENOTSUP,
                       "the capture is from a machine of the other byte order; read it on one");
  if (memcmp(magic, CAPTURE_MAGIC_VERSION_1, CAPTURE_MAGIC_SIZE) == 0)
    return problem_set(problem, -ENOTSUP, "the capture is in perf's first format, PERFFILE");
  if (memcmp(magic, "\x1f\x8b", 2) == 0)
    return problem_set(problem, -EBADMSG,
                       "it is compressed with gzip; for a capture, try: zcat FILE | cpustall "
                       "report -");
  return problem_set(problem, -EBADMSG,
                     "it is neither a perf.data capture nor a snapshot: it does not begin with "
                     "their magic numbers");
}

int capture_read_header(struct capture *capture, struct capture_input *input,
                        struct problem *problem) {
  int error = check_magic(input, problem);
  const uint8_t *start = NULL;
  if (error >= 0)
    error = input_peek(input, PIPE_HEADER_SIZE, &start);
  if (error < 0)
    return error;
  uint64_t size;
  memcpy(&size, start + CAPTURE_MAGIC_SIZE, sizeof size);
  capture->piped = size == PIPE_HEADER_SIZE;
  return capture->piped ? input_skip(input, size) : read_file_form(capture, input, problem);
}

static int read_attr_record(struct capture *capture, struct cursor body, struct problem *problem) {
  struct cursor start = body;
  cursor_u32(&start); /* the event's type */
  uint32_t size = cursor_u32(&start);
  const void *attr = cursor_take(&body, size, 1);
  if (!attr || size < PERF_ATTR_SIZE_VER0)
    return damaged(problem, "list of events");
  return add_event(capture, attr, size, body, problem);
}

int capture_read_record(struct capture *capture, const uint8_t *bytes, struct problem *problem) {
  struct perf_event_header header;
  memcpy(&header, bytes, sizeof header);
  struct cursor body = cursor_over(bytes + sizeof header, header.size - sizeof header);
  if (header.type == TOOL_RECORD_ATTR)
    return read_attr_record(capture, body, problem);
  if (header.type == TOOL_RECORD_BUILD_ID)
    return read_feature(capture, HEADER_BUILD_ID, cursor_over(bytes, header.size), problem);
  uint64_t subject = cursor_u64(&body);
  if (header.type == TOOL_RECORD_FEATURE)
    return read_feature(capture, subject, body, problem);
  if (header.type == TOOL_RECORD_EVENT_UPDATE && subject == EVENT_UPDATE_NAME) {
    uint64_t id = cursor_u64(&body);
    events_set_name(&capture->events, id, body);
  }
  return 0;
}

bool capture_is_from_this_kernel(const struct capture *capture) {
  struct utsname here;
  return uname(&here) == 0 && strcmp(capture->host, here.nodename) == 0 &&
         strcmp(capture->release, here.release) == 0 &&
         strcmp(capture->architecture, here.machine) == 0;
}

bool capture_is_of_other_architecture(const struct capture *capture) {
  struct utsname here;
  return capture->architecture[0] && uname(&here) == 0 &&
         strcmp(capture->architecture, here.machine) != 0;
}
