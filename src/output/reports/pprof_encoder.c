#include "output/reports/pprof_encoder.h"

#include "base/util.h"
#include "output/reports/names.h"
#include "output/snapshots/vocabulary.h"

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

static void add_varint(struct pprof_message *message, uint64_t value) {
  for (; value >= 0x80; value >>= 7)
    message->bytes[message->size++] = (uint8_t)(value | 0x80);
  message->bytes[message->size++] = (uint8_t)value;
}

static void add_field(struct pprof_message *message, unsigned field, enum wire_type type,
                      uint64_t value) {
  add_varint(message, field << 3 | type);
  add_varint(message, value);
}

static void add_integer(struct pprof_message *message, unsigned field, uint64_t value) {
  add_field(message, field, WIRE_VARINT, value);
}

static void add_message(struct pprof_message *message, unsigned field,
                        const struct pprof_message *inner) {
  add_field(message, field, WIRE_BYTES, inner->size);
  memcpy(message->bytes + message->size, inner->bytes, inner->size);
  message->size += inner->size;
}

static void compress_bytes(struct pprof_encoder *pprof, const void *bytes, size_t size, int flush) {
  pprof->gzip.next_in = bytes;
  pprof->gzip.avail_in = (uInt)size;
  uint8_t compressed[4 * KIB];
  do {
    pprof->gzip.next_out = compressed;
    pprof->gzip.avail_out = sizeof compressed;
    deflate(&pprof->gzip, flush);
    fwrite(compressed, 1, sizeof compressed - pprof->gzip.avail_out, pprof->out);
  } while (!pprof->gzip.avail_out);
  pprof->gzip.next_out = NULL;
}

static void write_field(struct pprof_encoder *pprof, unsigned field, const void *bytes,
                        size_t size) {
  struct pprof_message head;
  head.size = 0;
  add_field(&head, field, WIRE_BYTES, size);
  compress_bytes(pprof, head.bytes, head.size, Z_NO_FLUSH);
  compress_bytes(pprof, bytes, size, Z_NO_FLUSH);
}

/* Returns whether the key is new. */
static bool number(struct pprof_encoder *pprof, struct intern *table, const void *key, size_t size,
                   uint32_t *ret) {
  int added = intern_add(table, key, size, ret);
  if (added < 0) {
    pprof->error = -ENOMEM;
    *ret = 0;
  }
  return added > 0;
}

static uint32_t string_index(struct pprof_encoder *pprof, const char *text) {
  uint32_t index;
  if (number(pprof, &pprof->strings, text, strlen(text), &index)) {
    char shown[SNAPSHOT_TEXT_MAX + 1];
    name_escape(text, shown, pprof->text_max + 1);
    write_field(pprof, PPROF_STRING, shown, strlen(shown));
  }
  return index;
}

uint64_t pprof_mapping_id(struct pprof_encoder *pprof, const char *file, const char *build_id) {
  uint32_t key[] = {string_index(pprof, file), string_index(pprof, build_id)}, index;
  if (number(pprof, &pprof->mappings, key, sizeof key, &index)) {
    struct pprof_message mapping = {0};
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
static uint64_t function_id(struct pprof_encoder *pprof, const char *name, const char *file) {
  uint32_t key[] = {string_index(pprof, name), string_index(pprof, file)}, index;
  if (number(pprof, &pprof->functions, key, sizeof key, &index)) {
    struct pprof_message function = {0};
    add_integer(&function, FUNCTION_ID, index + 1);
    add_integer(&function, FUNCTION_NAME, key[0]);
    add_integer(&function, FUNCTION_FILE, key[1]);
    write_field(pprof, PPROF_FUNCTION, function.bytes, function.size);
  }
  return index + 1;
}

int pprof_begin(struct pprof_encoder *pprof, FILE *out, size_t text_max) {
  *pprof = (struct pprof_encoder){.out = out, .text_max = text_max};
  if (deflateInit2(&pprof->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, ZLIB_MEMORY_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    return -ENOMEM;
  intern_init(&pprof->strings, 0, SIZE_MAX);
  intern_init(&pprof->mappings, 0, SIZE_MAX);
  intern_init(&pprof->functions, 0, SIZE_MAX);
  string_index(pprof, "");
  return 0;
}

int pprof_end(struct pprof_encoder *pprof) {
  if (!pprof->error)
    compress_bytes(pprof, NULL, 0, Z_FINISH);
  deflateEnd(&pprof->gzip);
  intern_deinit(&pprof->strings);
  intern_deinit(&pprof->mappings);
  intern_deinit(&pprof->functions);
  return pprof->error;
}

static void write_type(struct pprof_encoder *pprof, unsigned field, const char *name,
                       const char *unit) {
  struct pprof_message type = {0};
  add_integer(&type, TYPE_NAME, string_index(pprof, name));
  add_integer(&type, TYPE_UNIT, string_index(pprof, unit));
  write_field(pprof, field, type.bytes, type.size);
}

static void write_integer(struct pprof_encoder *pprof, unsigned field, uint64_t value) {
  struct pprof_message message = {0};
  add_integer(&message, field, value);
  compress_bytes(pprof, message.bytes, message.size, Z_NO_FLUSH);
}

void pprof_write_sample_type(struct pprof_encoder *pprof, const char *name, const char *unit) {
  write_type(pprof, PPROF_SAMPLE_TYPE, name, unit);
}

void pprof_write_period(struct pprof_encoder *pprof, const char *name, const char *unit,
                        uint64_t period) {
  write_type(pprof, PPROF_PERIOD_TYPE, name, unit);
  write_integer(pprof, PPROF_PERIOD, period);
}

void pprof_write_span(struct pprof_encoder *pprof, uint64_t start_ns, uint64_t end_ns) {
  write_integer(pprof, PPROF_TIME, start_ns);
  if (end_ns > start_ns)
    write_integer(pprof, PPROF_DURATION, end_ns - start_ns);
}

void pprof_add_line(struct pprof_encoder *pprof, struct pprof_message *location,
                    const char *function, const char *file, uint64_t number) {
  struct pprof_message line;
  line.size = 0;
  add_integer(&line, LINE_FUNCTION, function_id(pprof, function, number ? file : ""));
  add_integer(&line, LINE_NUMBER, number);
  add_message(location, LOCATION_LINE, &line);
}

uint64_t pprof_write_location(struct pprof_encoder *pprof, struct pprof_message *location,
                              uint64_t mapping, uint64_t address) {
  add_integer(location, LOCATION_ID, ++pprof->location_count);
  add_integer(location, LOCATION_MAPPING, mapping);
  add_integer(location, LOCATION_ADDRESS, address);
  write_field(pprof, PPROF_LOCATION, location->bytes, location->size);
  return pprof->location_count;
}

void pprof_begin_sample(struct pprof_message *sample, const uint64_t *ids, size_t count) {
  struct pprof_message locations;
  locations.size = 0;
  for (size_t i = 0; i < count; i++)
    add_varint(&locations, ids[i]);
  sample->size = 0;
  add_message(sample, SAMPLE_LOCATIONS, &locations);
}

void pprof_add_value(struct pprof_message *sample, uint64_t value) {
  add_integer(sample, SAMPLE_VALUES, value);
}

void pprof_add_label(struct pprof_encoder *pprof, struct pprof_message *sample, const char *key,
                     const char *text) {
  if (!text[0])
    return;
  struct pprof_message label;
  label.size = 0;
  add_integer(&label, LABEL_KEY, string_index(pprof, key));
  add_integer(&label, LABEL_TEXT, string_index(pprof, text));
  add_message(sample, SAMPLE_LABEL, &label);
}

void pprof_write_sample(struct pprof_encoder *pprof, const struct pprof_message *sample) {
  write_field(pprof, PPROF_SAMPLE, sample->bytes, sample->size);
}
