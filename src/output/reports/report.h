/* Writes a recording for people and for other tools, as docs/reports.md describes. */
#pragma once

#include "base/problem.h"
#include "output/recording.h"

#include <stdio.h>

enum report_format { REPORT_TEXT, REPORT_JSON, REPORT_FOLDED, REPORT_PPROF, REPORT_HTML };

/* All zero is a text report of everything. */
struct report_options {
  enum report_format format;
  const char *title;                /* what was read or run; may be NULL */
  const struct recording *baseline; /* to compare with; may be NULL */
  /* Text and JSON show this event alone, and otherwise all. Folded and pprof hold one event, and
   * HTML opens on one: this, or else "cpu", or else the one with most samples. */
  const char *event;
  const char *task; /* only the stacks sampled inside this ITT task; may be NULL */
  size_t top;       /* rows of each chart of code; 0 for the default */
  unsigned columns; /* of the terminal, for text; 0 cuts no name */
  bool unicode;     /* text may draw its bars with block characters */
};

/* False unless `name` is "text", "json", "folded", "pprof" or "html". */
bool report_format_parse(const char *name, enum report_format *ret);
/* The least that a profile must keep for a report in this format. */
enum profile_detail report_detail(enum report_format format);

/* -ENOENT for an event or a task that the recording lacks, before anything is written; the
 * problem lists those that it has. Flushes `out`, and fails if a write did. */
int report_write(FILE *out, const struct recording *recording, const struct report_options *options,
                 struct problem *problem);

/* Prints a name from outside so that it cannot act on a terminal. */
void report_print_name(FILE *out, const char *name);
