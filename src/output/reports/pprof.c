/* pprof's gzipped profile.proto. Protocol buffers allow fields in any order, so each string,
 * function and location is written when it is first needed. */
#include "output/reports/formats.h"
#include "output/reports/names.h"
#include "output/reports/source_lines.h"
#include "output/snapshots/vocabulary.h"

#include <errno.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define VARINT_MAX 10
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define ZLIB_MEMORY_LEVEL 8

enum wire_type { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum {
  PPROF_SAMPLE_TYPE = 1,
  PPROF_SAMPLE,
  PPROF_MAPPING,
  PPROF_LOCATION,
  PPROF_FUNCTION,
  PPROF_STRING,
  PPROF_TIME = 9,
  PPROF_DURATION,
  PPROF_PERIOD_TYPE,
  PPROF_PERIOD,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_NAMED };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

/* Large enough for the largest, a sample of the deepest stack. */
struct message {
  size_t size;
  uint8_t bytes[(PROFILE_DEPTH_MAX + 32) * VARINT_MAX];
};

struct pprof {
  const struct report *report;
  z_stream gzip;
  struct intern strings, mappings, functions;
  uint64_t location_count;
  int error;
};

/* The recording, or the baseline, whose samples pprof subtracts. */
struct side {
  const struct profile *profile;
  uint32_t event;
  bool baseline;
  struct source_lines lines;
  uint64_t *locations; /* by frame; 0 until written */
  uint64_t cut_location;
};

static void add_varint(struct message *message, uint64_t value) {
  for (; value >= 0x80; value >>= 7)
    message->bytes[message->size++] = (uint8_t)(value | 0x80);
  message->bytes[message->size++] = (uint8_t)value;
}

static void add_field(struct message *message, unsigned field, enum wire_type type,
                      uint64_t value) {
  add_varint(message, field << 3 | type);
  add_varint(message, value);
}

static void add_integer(struct message *message, unsigned field, uint64_t value) {
  add_field(message, field, WIRE_VARINT, value);
}

static void add_message(struct message *message, unsigned field, const struct message *inner) {
  add_field(message, field, WIRE_BYTES, inner->size);
  memcpy(message->bytes + message->size, inner->bytes, inner->size);
  message->size += inner->size;
}

static void compress_bytes(struct pprof *pprof, const void *bytes, size_t size, int flush) {
  pprof->gzip.next_in = bytes;
  pprof->gzip.avail_in = (uInt)size;
  uint8_t compressed[4 * KIB];
  do {
    pprof->gzip.next_out = compressed;
    pprof->gzip.avail_out = sizeof compressed;
    deflate(&pprof->gzip, flush);
    fwrite(compressed, 1, sizeof compressed - pprof->gzip.avail_out, pprof->report->out);
  } while (!pprof->gzip.avail_out);
  pprof->gzip.next_out = NULL;
}

static void write_field(struct pprof *pprof, unsigned field, const void *bytes, size_t size) {
  struct message head = {0};
  add_field(&head, field, WIRE_BYTES, size);
  compress_bytes(pprof, head.bytes, head.size, Z_NO_FLUSH);
  compress_bytes(pprof, bytes, size, Z_NO_FLUSH);
}

/* Returns whether the key is new. */
static bool number(struct pprof *pprof, struct intern *table, const void *key, size_t size,
                   uint32_t *ret) {
  int added = intern_add(table, key, size, ret);
  if (added < 0) {
    pprof->error = -ENOMEM;
    *ret = 0;
  }
  return added > 0;
}

static uint32_t string_index(struct pprof *pprof, const char *text) {
  uint32_t index;
  if (number(pprof, &pprof->strings, text, strlen(text), &index)) {
    char shown[SNAPSHOT_TEXT_MAX + 1];
    name_escape(text, shown, sizeof shown);
    write_field(pprof, PPROF_STRING, shown, strlen(shown));
  }
  return index;
}

static uint64_t mapping_id(struct pprof *pprof, const char *file, const char *build_id) {
  uint32_t key[] = {string_index(pprof, file), string_index(pprof, build_id)}, index;
  if (number(pprof, &pprof->mappings, key, sizeof key, &index)) {
    struct message mapping = {0};
    add_integer(&mapping, MAPPING_ID, index + 1);
    add_integer(&mapping, MAPPING_LIMIT, UINT64_MAX);
    add_integer(&mapping, MAPPING_FILE, key[0]);
    add_integer(&mapping, MAPPING_BUILD_ID, key[1]);
    add_integer(&mapping, MAPPING_NAMED, 1); /* so that pprof does not name it from local files */
    write_field(pprof, PPROF_MAPPING, mapping.bytes, mapping.size);
  }
  return index + 1;
}

/* With no system name, pprof leaves the name as it is. */
static uint64_t function_id(struct pprof *pprof, const char *name, const char *file) {
  uint32_t key[] = {string_index(pprof, name), string_index(pprof, file)}, index;
  if (number(pprof, &pprof->functions, key, sizeof key, &index)) {
    struct message function = {0};
    add_integer(&function, FUNCTION_ID, index + 1);
    add_integer(&function, FUNCTION_NAME, key[0]);
    add_integer(&function, FUNCTION_FILE, key[1]);
    write_field(pprof, PPROF_FUNCTION, function.bytes, function.size);
  }
  return index + 1;
}

static uint64_t write_location(struct pprof *pprof, uint64_t mapping, uint64_t address,
                               uint64_t function, uint32_t line_number) {
  struct message location = {0}, line = {0};
  add_integer(&line, LINE_FUNCTION, function);
  add_integer(&line, LINE_NUMBER, line_number);
  add_integer(&location, LOCATION_ID, ++pprof->location_count);
  add_integer(&location, LOCATION_MAPPING, mapping);
  add_integer(&location, LOCATION_ADDRESS, address);
  add_message(&location, LOCATION_LINE, &line);
  write_field(pprof, PPROF_LOCATION, location.bytes, location.size);
  return pprof->location_count;
}

static uint64_t write_marker(struct pprof *pprof, const char *name) {
  return write_location(pprof, 0, 0, function_id(pprof, name, ""), 0);
}

static uint64_t frame_location(struct pprof *pprof, struct side *side, uint32_t id) {
  if (side->locations[id])
    return side->locations[id];
  const struct profile *profile = side->profile;
  struct profile_frame frame = profile_frame_at(profile, id);
  struct source_line source = side->lines.by_frame[id];
  uint64_t mapping =
      mapping_id(pprof, profile_text(profile, frame.file), profile_text(profile, frame.build_id));
  uint64_t function = function_id(pprof, profile_text(profile, frame.function),
                                  source.line ? source_lines_file(&side->lines, source) : "");
  return side->locations[id] = write_location(pprof, mapping, frame.address, function, source.line);
}

static void add_label(struct pprof *pprof, struct message *sample, const char *key,
                      const char *text) {
  if (!text[0])
    return;
  struct message label;
  label.size = 0;
  add_integer(&label, LABEL_KEY, string_index(pprof, key));
  add_integer(&label, LABEL_TEXT, string_index(pprof, text));
  add_message(sample, SAMPLE_LABEL, &label);
}

static void write_sample(struct pprof *pprof, const struct side *side,
                         const struct message *locations, const struct profile_stack *stack) {
  struct message sample = {0};
  add_message(&sample, SAMPLE_LOCATIONS, locations);
  add_integer(&sample, SAMPLE_VALUES, side->baseline ? -stack->samples : stack->samples);
  add_integer(&sample, SAMPLE_VALUES, side->baseline ? -stack->weight : stack->weight);
  add_label(pprof, &sample, "process", profile_text(side->profile, stack->labels.process));
  add_label(pprof, &sample, "cgroup", profile_text(side->profile, stack->labels.cgroup));
  add_label(pprof, &sample, "task", profile_text(side->profile, stack->labels.task));
  add_label(pprof, &sample, "pprof::base", side->baseline ? "true" : "");
  write_field(pprof, PPROF_SAMPLE, sample.bytes, sample.size);
}

static void write_stack(struct pprof *pprof, struct side *side, const struct profile_stack *stack) {
  struct message locations = {0};
  for (size_t level = 0; level < stack->depth; level++)
    add_varint(&locations, frame_location(pprof, side, stack->frames[level]));
  if (stack->labels.cut && !side->cut_location)
    side->cut_location = write_marker(pprof, RANKING_CUT_FRAME);
  if (stack->labels.cut)
    add_varint(&locations, side->cut_location);
  write_sample(pprof, side, &locations, stack);
}

/* pprof takes the first mapping for the program, and that is where a whole stack begins. */
static void write_main_mapping(struct pprof *pprof, struct side *side) {
  struct profile_stack heaviest = {0};
  for (uint32_t id = 0; id < side->profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(side->profile, id);
    if (labels_match(side->profile, &stack.labels, side->event, pprof->report->options.task) &&
        !stack.labels.cut && stack.weight > heaviest.weight)
      heaviest = stack;
  }
  if (heaviest.depth)
    frame_location(pprof, side, heaviest.frames[heaviest.depth - 1]);
}

static void write_stacks(struct pprof *pprof, struct side *side) {
  const struct profile_event *event = &side->profile->events[side->event];
  struct profile_stack rest = {.samples = event->samples, .weight = event->weight};
  write_main_mapping(pprof, side);
  for (uint32_t id = 0; id < side->profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(side->profile, id);
    if (!labels_match(side->profile, &stack.labels, side->event, pprof->report->options.task))
      continue;
    write_stack(pprof, side, &stack);
    rest.samples -= stack.samples;
    rest.weight -= stack.weight;
  }
  if (pprof->report->options.task || (!rest.samples && !rest.weight))
    return;
  struct message locations = {0};
  add_varint(&locations, write_marker(pprof, OTHER_FRAME));
  write_sample(pprof, side, &locations, &rest);
}

static void write_side(struct pprof *pprof, const struct profile *profile, int event,
                       bool baseline) {
  struct side side = {.profile = profile, .event = (uint32_t)event, .baseline = baseline};
  CLEANUP_FREE bool *wanted = calloc(profile->frames.count + 1, sizeof *wanted);
  side.locations = calloc(profile->frames.count + 1, sizeof *side.locations);
  if (wanted)
    memset(wanted, true, profile->frames.count);
  if (wanted && side.locations && source_lines_init(&side.lines, profile, wanted) == 0)
    write_stacks(pprof, &side);
  else
    pprof->error = -ENOMEM;
  source_lines_deinit(&side.lines);
  free(side.locations);
}

static void write_type(struct pprof *pprof, unsigned field, const char *name, const char *unit) {
  struct message type = {0};
  add_integer(&type, TYPE_NAME, string_index(pprof, name));
  add_integer(&type, TYPE_UNIT, string_index(pprof, unit));
  write_field(pprof, field, type.bytes, type.size);
}

static void write_header(struct pprof *pprof, const struct profile_event *event) {
  const struct recording *recording = pprof->report->recording;
  const char *unit =
      event->unit == PROFILE_EVENTS ? "count" : vocabulary_word(&unit_words, event->unit);
  string_index(pprof, "");
  write_type(pprof, PPROF_SAMPLE_TYPE, "samples", "count");
  write_type(pprof, PPROF_SAMPLE_TYPE, event->name, unit);
  write_type(pprof, PPROF_PERIOD_TYPE, event->name, unit);
  struct message fields = {0};
  add_integer(&fields, PPROF_PERIOD, event->shortest_period);
  add_integer(&fields, PPROF_TIME, recording->start_ns);
  if (recording->end_ns > recording->start_ns)
    add_integer(&fields, PPROF_DURATION, recording->end_ns - recording->start_ns);
  compress_bytes(pprof, fields.bytes, fields.size, Z_NO_FLUSH);
}

int pprof_write(const struct report *report) {
  static const struct profile_event nothing = {.name = "cpu", .unit = PROFILE_NANOSECONDS};
  const struct profile *profile = &report->recording->profile;
  struct pprof pprof = {.report = report};
  if (deflateInit2(&pprof.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, ZLIB_MEMORY_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    return -ENOMEM;
  intern_init(&pprof.strings, 0, SIZE_MAX);
  intern_init(&pprof.mappings, 0, SIZE_MAX);
  intern_init(&pprof.functions, 0, SIZE_MAX);
  write_header(&pprof, report->event < 0 ? &nothing : &profile->events[report->event]);
  if (report->event >= 0)
    write_side(&pprof, profile, report->event, false);
  if (report->event >= 0 && report->options.baseline)
    write_side(&pprof, &report->options.baseline->profile,
               report_baseline_event(report, (uint32_t)report->event), true);
  if (!pprof.error)
    compress_bytes(&pprof, NULL, 0, Z_FINISH);
  deflateEnd(&pprof.gzip);
  intern_deinit(&pprof.strings);
  intern_deinit(&pprof.mappings);
  intern_deinit(&pprof.functions);
  return pprof.error;
}
