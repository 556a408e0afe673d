/* What report_write hands to each format. They fail with -ENOMEM, or say why in `problem`, and
 * leave the state of `out` for it to check. */
#pragma once

#include "output/reports/report.h"
#include "output/series/ranking.h"

#include <yajl/yajl_gen.h>

/* Stands for the samples whose stacks a profile could not hold. */
#define OTHER_FRAME "[other]"

enum report_side { SIDE_NOW, SIDE_BASELINE, SIDE_COUNT };

struct report {
  FILE *out;
  const struct recording *recording;
  struct report_options options; /* `top` is never 0 */
  int event;                     /* the chosen one; -1 when the profile has none */
  const struct label_matches *matches[SIDE_COUNT]; /* NULL when nothing is selected */
  struct problem *problem;
};

int text_write(const struct report *report);
int json_write(const struct report *report);
int folded_write(const struct report *report);
int pprof_write(const struct report *report);
int html_write(const struct report *report);
int bolt_write(const struct report *report);

/* The members of the JSON report other than `events`, into an open map. */
int json_put_measurements(yajl_gen json, const struct report *report);
/* A name from outside, as a key or a value. */
void json_put_name(yajl_gen json, const char *name);
void json_put_boolean(yajl_gen json, const char *key, bool value);
/* A yajl_print_t whose context is a FILE. */
void json_print_to_file(void *out, const char *text, size_t size);

const struct recording *report_recording(const struct report *report, enum report_side side);
/* What the report keeps of an event of that side. */
struct ranking_filter report_filter(const struct report *report, enum report_side side,
                                    uint32_t event);
/* Whether a format that can hold several events includes this one. */
bool report_shows_event(const struct report *report, uint32_t event);
/* The baseline's index for an event of the recording; -1 without a baseline or such an event. */
int report_baseline_event(const struct report *report, uint32_t event);
/* For a recording without top-down. */
const char *report_no_topdown_reason(const struct report *report);
/* Never empty. */
const char *process_name(const struct profile *profile, uint32_t text);
