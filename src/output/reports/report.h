/* Writes a recording for people and for other tools, as docs/reports.md describes.
 *
 * report_write checks the options against the recording, and hands both to one format (formats.h).
 * Text and JSON show the same ranked charts (charts.h). Folded and pprof list one event's stacks,
 * and BOLT's profile its addresses. The page gets the stacks themselves (page_stacks.h), and ranks
 * them in its scripts. What a merged recording cannot tell comes in the options: when samples were
 * taken (timeline.h), and their source lines (source_lines.h). */
#pragma once

#include "base/problem.h"
#include "output/reports/source_lines.h"
#include "output/reports/timeline.h"
#include "profile/reduced.h"
#include "recording/recording.h"

#include <stdio.h>

enum report_format {
  REPORT_TEXT,
  REPORT_JSON,
  REPORT_FOLDED,
  REPORT_PPROF,
  REPORT_HTML,
  REPORT_BOLT
};

struct bolt_binary;

/* All zero is a text report of everything. */
struct report_options {
  enum report_format format;
  const char *title;                /* what was read or run; may be NULL */
  const struct recording *baseline; /* to compare with; may be NULL */
  /* Text and JSON show this event alone, and otherwise all. Folded and pprof hold one event, and
   * HTML opens on one: this, or else "cpu", or else the one with most samples. */
  const char *event;
  const char *task;                /* only the stacks sampled inside this ITT task; may be NULL */
  struct selection selection;      /* applies to the baseline too */
  const struct timeline *timeline; /* of the recording, with that task and selection; may be NULL */
  const struct timeline *baseline_timeline; /* HTML needs both, with their stacks kept */
  const char *command_failure;              /* how the measured command failed; may be NULL */
  const char *no_topdown_reason;            /* why top-down could not be measured; may be NULL */
  struct source_lines *lines;               /* NULL for none */
  const struct bolt_binary *binary;         /* for REPORT_BOLT, which needs it */
  bool no_inline;   /* for pprof; other formats show the frames that the profile has */
  size_t top;       /* rows of each chart of code; 0 for the default */
  unsigned columns; /* of the terminal, for text; 0 cuts no name */
  bool unicode;     /* text may draw its bars with block characters */
};

/* False unless `name` is "text", "json", "folded", "pprof", "html" or "bolt". */
bool report_format_parse(const char *name, enum report_format *ret);
/* The least that a profile must keep for a report in this format. */
enum profile_detail report_detail(enum report_format format);

/* -ENOENT for an event, a task or a label that the recording lacks, before anything is written; the
 * problem lists those that it has. Flushes `out`, and fails if a write did. */
int report_write(FILE *out, const struct recording *recording, const struct report_options *options,
                 struct problem *problem);

/* Prints a name from outside so that it cannot act on a terminal. */
void report_print_name(FILE *out, const char *name);
