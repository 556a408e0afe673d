#include "output/snapshots/rows.h"

#include "output/snapshots/json.h"
#include "output/snapshots/vocabulary.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <yajl/yajl_parse.h>
#include <zstd.h>
#include <zstd_errors.h>

#define CELLS_MAX 4096
#define NESTING_MAX 16
#define CHUNK_SIZE (16 * KIB)
#define TOKEN_MAX (3 * SNAPSHOT_TEXT_MAX + CHUNK_SIZE)
/* What `zstd -19` uses, so that a snapshot may be compressed again. */
#define WINDOW_LOG_MAX 23
/* yajl doubles two buffers until each holds a token and a chunk: under 256 KiB each, all told. */
#define ARENA_SIZE (640 * KIB)

enum depth { IN_NOTHING, IN_OBJECT, IN_LIST, IN_ROW };

struct parser {
  const struct row_handler *handler;
  struct problem *problem;
  int error;
  unsigned depth;
  unsigned skipped_depth; /* the containers open inside one that is passed over, itself included */
  size_t token_size;      /* parsed since the last sign of progress */
  size_t cell_count, texts_size;
  struct json_arena arena;
  struct cell cells[CELLS_MAX];
  char texts[2 * SNAPSHOT_TEXT_MAX];
  unsigned char chunk[CHUNK_SIZE];
  max_align_t storage[ARENA_SIZE / sizeof(max_align_t)];
};

static const struct cell *row_take(struct row *row, enum cell_kind kind) {
  if (!row->left || row->cells->kind != kind) {
    row->malformed = true;
    row->left = 0;
    return NULL;
  }
  row->left--;
  return row->cells++;
}

uint64_t row_integer(struct row *row) {
  const struct cell *cell = row_take(row, CELL_INTEGER);
  return cell ? cell->integer : 0;
}

double row_real(struct row *row) {
  if (row->left && row->cells->kind == CELL_REAL)
    return row_take(row, CELL_REAL)->real;
  return (double)row_integer(row);
}

const char *row_text(struct row *row) {
  const struct cell *cell = row_take(row, CELL_TEXT);
  return cell ? cell->text : "";
}

static int damaged(struct problem *problem, const char *why) {
  return problem_set(problem, -EBADMSG, "damaged snapshot: %s", why);
}

/* Returns 0, which is how a callback stops yajl. */
static int stop(struct parser *parser, const char *why) {
  parser->error = damaged(parser->problem, why);
  return 0;
}

static int finish_row(struct parser *parser) {
  struct row row = {.cells = parser->cells, .left = parser->cell_count};
  parser->cell_count = 0;
  parser->texts_size = 0;
  parser->error = parser->handler->row(parser->handler->context, &row);
  return !parser->error;
}

static inline int add_cell(struct parser *parser, struct cell cell) {
  parser->token_size = 0;
  if (parser->skipped_depth)
    return 1;
  if (parser->cell_count == CELLS_MAX)
    return stop(parser, "a row is too long");
  parser->cells[parser->cell_count++] = cell;
  return parser->depth == IN_ROW || finish_row(parser);
}

static int on_null(void *context) {
  return add_cell(context, (struct cell){.kind = CELL_OTHER});
}

static int on_boolean(void *context, int value) {
  (void)value;
  return on_null(context);
}

static int on_real(struct parser *parser, const char *digits, size_t size) {
  char text[64] = "";
  memcpy(text, digits, SMALLER(size, sizeof text - 1));
  double real = strtod(text, NULL);
  bool usable = size < sizeof text && isfinite(real);
  return add_cell(parser, (struct cell){usable ? CELL_REAL : CELL_OTHER, .real = real});
}

static int on_number(void *context, const char *digits, size_t size) {
  uint64_t value = 0;
  for (size_t i = 0; i < size; i++) {
    unsigned digit = (unsigned)digits[i] - '0';
    if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, digit, &value))
      return on_real(context, digits, size);
  }
  return add_cell(context, (struct cell){CELL_INTEGER, .integer = value});
}

static int on_string(void *context, const unsigned char *text, size_t size) {
  struct parser *parser = context;
  if (parser->skipped_depth)
    return on_null(parser);
  char *start = parser->texts + parser->texts_size;
  for (size_t i = 0; i <= size; i++) {
    if (parser->texts_size == sizeof parser->texts)
      return stop(parser, "a name is too long");
    char byte = i < size ? (char)text[i] : '\0';
    if (byte == '%' && i + 2 < size && isxdigit(text[i + 1]) && isxdigit(text[i + 2])) {
      byte = (char)strtoul((char[]){(char)text[i + 1], (char)text[i + 2], '\0'}, NULL, 16);
      i += 2;
    }
    parser->texts[parser->texts_size++] = byte;
  }
  return add_cell(parser, (struct cell){CELL_TEXT, .text = start});
}

static int on_key(void *context, const unsigned char *text, size_t size) {
  struct parser *parser = context;
  parser->token_size = 0;
  if (parser->skipped_depth)
    return 1;
  char key[64] = "";
  memcpy(key, text, SMALLER(size, sizeof key - 1));
  parser->error = parser->handler->member(parser->handler->context, key);
  return !parser->error;
}

static int open_container(struct parser *parser, bool expected) {
  parser->token_size = 0;
  if (expected && !parser->skipped_depth)
    parser->depth++;
  else
    parser->skipped_depth++;
  if (parser->skipped_depth > NESTING_MAX)
    return stop(parser, "it is nested too deeply");
  return 1;
}

static int on_map(void *context) {
  struct parser *parser = context;
  return open_container(parser, parser->depth == IN_NOTHING);
}

static int on_array(void *context) {
  struct parser *parser = context;
  return open_container(parser, parser->depth == IN_OBJECT || parser->depth == IN_LIST);
}

static int on_close(void *context) {
  struct parser *parser = context;
  if (parser->skipped_depth) {
    parser->skipped_depth--;
    return on_null(parser);
  }
  bool ends_row = parser->depth == IN_ROW;
  parser->depth--;
  return ends_row ? finish_row(parser) : 1;
}

static int parse_failure(const struct parser *parser) {
  return parser->error ? parser->error : damaged(parser->problem, "it is not valid JSON");
}

/* Returns 1 at the end of a zstd frame, whose checksum has then been verified. */
static int parse_compressed(struct parser *parser, yajl_handle json, ZSTD_DCtx *zstd,
                            ZSTD_inBuffer in) {
  for (;;) {
    ZSTD_outBuffer out = {parser->chunk, sizeof parser->chunk, 0};
    size_t wanted = ZSTD_decompressStream(zstd, &out, &in);
    if (ZSTD_getErrorCode(wanted) == ZSTD_error_memory_allocation)
      return problem_set(parser->problem, -ENOMEM, "%s", strerror(ENOMEM));
    if (ZSTD_isError(wanted))
      return damaged(parser->problem, ZSTD_getErrorName(wanted));
    parser->token_size += out.pos;
    if (yajl_parse(json, parser->chunk, out.pos) != yajl_status_ok)
      return parse_failure(parser);
    if (parser->token_size > TOKEN_MAX)
      return damaged(parser->problem, "a value is too long");
    if (in.pos == in.size && (!wanted || out.pos < out.size))
      return !wanted;
  }
}

static int parse_file(struct parser *parser, yajl_handle json, ZSTD_DCtx *zstd, ZSTD_inBuffer in) {
  int frame_ended = parse_compressed(parser, json, zstd, in);
  if (frame_ended < 0)
    return frame_ended;
  if (!frame_ended)
    return damaged(parser->problem, "it is cut short");
  return yajl_complete_parse(json) == yajl_status_ok ? 0 : parse_failure(parser);
}

int rows_read(const void *bytes, size_t size, const struct row_handler *handler,
              struct problem *problem) {
  static const yajl_callbacks callbacks = {
      .yajl_null = on_null,
      .yajl_boolean = on_boolean,
      .yajl_number = on_number,
      .yajl_string = on_string,
      .yajl_start_map = on_map,
      .yajl_map_key = on_key,
      .yajl_end_map = on_close,
      .yajl_start_array = on_array,
      .yajl_end_array = on_close,
  };
  /* The buffers are not cleared, so that the pages that no file needs are never touched. */
  CLEANUP_FREE struct parser *parser = malloc(sizeof *parser);
  ZSTD_DCtx *zstd = parser ? ZSTD_createDCtx() : NULL;
  if (!zstd)
    return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  memset(parser, 0, offsetof(struct parser, cells));
  parser->handler = handler;
  parser->problem = problem;
  parser->arena = (struct json_arena){(uint8_t *)parser->storage, sizeof parser->storage, 0};
  yajl_alloc_funcs functions = json_arena_functions(&parser->arena);
  ZSTD_DCtx_setParameter(zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
  int error = parse_file(parser, yajl_alloc(&callbacks, &functions, parser), zstd,
                         (ZSTD_inBuffer){bytes, size, 0});
  ZSTD_freeDCtx(zstd);
  return error;
}
