/* What report_write hands to each format. They fail with -ENOMEM alone, and leave the state of
 * `out` for it to check. */
#pragma once

#include "output/reports/report.h"
#include "output/series/ranking.h"

#include <yajl/yajl_gen.h>

/* Stands for the samples whose stacks a profile could not hold. */
#define OTHER_FRAME "[other]"

struct report {
  FILE *out;
  const struct recording *recording;
  struct report_options options; /* `top` is never 0 */
  int event;                     /* the chosen one; -1 when the profile has none */
};

int text_write(const struct report *report);
int json_write(const struct report *report);
int folded_write(const struct report *report);
int pprof_write(const struct report *report);
int html_write(const struct report *report);

/* The members of the JSON report, into an open map. */
int json_put_report(yajl_gen json, const struct report *report);
/* A name from outside, as a key or a value. */
void json_put_name(yajl_gen json, const char *name);

/* Whether a format that can hold several events includes this one. */
bool report_shows_event(const struct report *report, uint32_t event);
/* The baseline's index for an event of the recording; -1 without a baseline or such an event. */
int report_baseline_event(const struct report *report, uint32_t event);
/* Never empty. */
const char *process_name(const struct profile *profile, uint32_t text);
