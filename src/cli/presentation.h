/* The options that `report` and `run` share: what form the report takes, where it goes and what
 * it is compared with. */
#pragma once

#include "cli/command.h"
#include "cli/source.h"
#include "output/reports/report.h"

enum presentation_option {
  OPTION_FORMAT = 256,
  OPTION_DIFF,
  OPTION_DIFF_SINCE,
  OPTION_DIFF_UNTIL,
  OPTION_EVENT,
  OPTION_TASK,
  OPTION_TOP,
  OPTION_SAVE,
  OPTION_FIRST_OF_COMMAND,
};

#define PRESENTATION_LETTERS "o:"
/* clang-format off */
#define PRESENTATION_OPTIONS                                                                       \
  {"output", required_argument, NULL, 'o'},                                                        \
  {"format", required_argument, NULL, OPTION_FORMAT},                                              \
  {"diff", required_argument, NULL, OPTION_DIFF},                                                  \
  {"diff-since", required_argument, NULL, OPTION_DIFF_SINCE},                                      \
  {"diff-until", required_argument, NULL, OPTION_DIFF_UNTIL},                                      \
  {"event", required_argument, NULL, OPTION_EVENT},                                                \
  {"task", required_argument, NULL, OPTION_TASK},                                                  \
  {"save", required_argument, NULL, OPTION_SAVE},                                                  \
  {"top", required_argument, NULL, OPTION_TOP}
/* clang-format on */
#define PRESENTATION_HELP                                                                          \
  "  --format FORMAT     text, json, folded, pprof or html; by default what the\n"                 \
  "                      ending of the output file says, or else text\n"                           \
  "  -o, --output FILE   write there; an existing file survives a failed report\n"                 \
  "  --save FILE         also keep all that was measured as one snapshot\n"                        \
  "  --task NAME         only the stacks sampled inside this ITT task\n"                           \
  "  --top N             rows in each chart of code\n"                                             \
  "  --diff PATH         show what grew and shrank since this baseline\n"                          \
  "  --diff-since TIME, --diff-until TIME\n"                                                       \
  "                      the range of time to take from the baseline\n"

/* All zero is a text report on standard output. */
struct presentation {
  struct report_options report;
  bool format_given;
  const char *output, *save;
  struct source diff;
  struct recording *baseline;
};

void presentation_deinit(struct presentation *presentation);

int presentation_take_option(struct presentation *presentation, int code, const char *value,
                             struct problem *problem);
/* Does all that can fail ahead of the long work, which includes reading the baseline. `input` is
 * the path that the report will be made from, or NULL. */
enum status presentation_prepare(struct presentation *presentation, const struct command *command,
                                 const char *input);
enum status presentation_write(const struct presentation *presentation,
                               const struct recording *recording, const char *title);
