/* Streams a compressed JSON object whose members are single values or lists of flat rows, in a
 * fixed amount of memory. Anything nested deeper is passed over. */
#pragma once

#include "base/problem.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum cell_kind { CELL_INTEGER, CELL_REAL, CELL_TEXT, CELL_OTHER };

struct cell {
  enum cell_kind kind;
  union {
    uint64_t integer;
    double real;
    const char *text; /* its %XX escapes undone */
  };
};

/* A single value is a row of one cell. Taking a cell that is missing or of another kind yields
 * zero or "" and sets `malformed` for good, so a handler checks once. */
struct row {
  const struct cell *cells;
  size_t left;
  bool malformed;
};

uint64_t row_integer(struct row *row);
double row_real(struct row *row);
const char *row_text(struct row *row);

/* Either may stop the reading by returning a negative errno, which is passed on. */
struct row_handler {
  int (*member)(void *context, const char *key);
  int (*row)(void *context, struct row *row);
  void *context;
};

/* -EBADMSG unless the bytes hold one whole such object. */
int rows_read(const void *bytes, size_t size, const struct row_handler *handler,
              struct problem *problem);
