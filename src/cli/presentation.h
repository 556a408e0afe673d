/* The options that `report` and `run` share: what form the report takes, where it goes and what
 * it is compared with. */
#pragma once

#include "cli/command.h"
#include "cli/input.h"
#include "output/reports/inlining.h"
#include "output/reports/report.h"

enum presentation_option {
  OPTION_FORMAT = 256,
  OPTION_DIFF,
  OPTION_DIFF_SINCE,
  OPTION_DIFF_UNTIL,
  OPTION_EVENT,
  OPTION_TASK,
  OPTION_CGROUP,
  OPTION_PROCESS,
  OPTION_THREAD,
  OPTION_TOP,
  OPTION_SAVE,
  OPTION_NO_INLINE,
  OPTION_BINARY,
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
  {"cgroup", required_argument, NULL, OPTION_CGROUP},                                              \
  {"process", required_argument, NULL, OPTION_PROCESS},                                            \
  {"thread", required_argument, NULL, OPTION_THREAD},                                              \
  {"save", required_argument, NULL, OPTION_SAVE},                                                  \
  {"no-inline", no_argument, NULL, OPTION_NO_INLINE},                                              \
  {"binary", required_argument, NULL, OPTION_BINARY},                                              \
  {"top", required_argument, NULL, OPTION_TOP}
/* clang-format on */
#define PRESENTATION_HELP                                                                          \
  "  --format FORMAT     text, json, folded, pprof, html or bolt; by default what\n"               \
  "                      the ending of the output file says, or else text\n"                       \
  "  -o, --output FILE   write there; an existing file survives a failed report\n"                 \
  "  --save FILE         also keep all that was measured as one snapshot\n"                        \
  "  --cgroup GLOB, --process GLOB, --thread GLOB\n"                                               \
  "                      only the stacks of this service, process or thread;\n"                    \
  "                      each may be repeated\n"                                                   \
  "  --task NAME         only the stacks sampled inside this ITT task\n"                           \
  "  --top N             rows in each chart of code\n"                                             \
  "  --no-inline         count inlined code for the function that holds it\n"                      \
  "  --binary FILE       for bolt: the program that llvm-bolt is to rewrite\n"                     \
  "  --diff PATH         show what grew and shrank since this baseline\n"                          \
  "  --diff-since TIME, --diff-until TIME\n"                                                       \
  "                      the range of time to take from the baseline\n"

/* All zero is a text report on standard output. */
struct presentation {
  struct report_options report;
  bool format_given;
  const char *output, *save, *binary_path;
  struct bolt_binary *binary;
  struct input diff;
  struct recording *baseline;
  struct timeline *timeline; /* for the command to fill, once prepared */
  struct inlining inlining;
  bool expands_afterwards;
};

void presentation_deinit(struct presentation *presentation);

int presentation_take_option(struct presentation *presentation, int code, const char *value,
                             struct problem *problem);
/* Does all that can fail ahead of the long work, which includes reading the baseline. `input` is
 * the path that the report will be made from, or NULL. */
enum status presentation_prepare(struct presentation *presentation, const struct command *command,
                                 const char *input);
/* Once prepared, one of the next two comes before the recording is made. This one has `input` keep
 * only what the report needs, unless it is to be saved. */
void presentation_direct_input(struct presentation *presentation, struct input *input);
/* The recording will have whole stacks, as sampled, and gets its inlined calls at the end. */
void presentation_expect_whole(struct presentation *presentation);
enum status presentation_write(struct presentation *presentation, struct recording *recording,
                               const char *title);
