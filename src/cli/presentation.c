#include "cli/presentation.h"

#include "base/log.h"
#include "cli/destination.h"
#include "output/reports/bolt_binary.h"
#include "output/reports/names.h"
#include "output/snapshots/snapshot.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define TOP_MAX 1000000

void presentation_deinit(struct presentation *presentation) {
  recording_destroy(presentation->baseline);
  timeline_destroy(presentation->timeline);
  timeline_destroy(presentation->diff.timeline);
  bolt_binary_destroy(presentation->binary);
  inlining_deinit(&presentation->inlining);
  source_lines_destroy(presentation->report.lines);
  selection_deinit(&presentation->report.selection);
}

static int take_glob(struct selection *selection, enum label_kind kind, const char *glob,
                     struct problem *problem) {
  if (!glob[0])
    return problem_set(problem, -EINVAL, "--%s takes a name or a glob", label_kind_name(kind));
  struct string_list *globs = &selection->globs[kind];
  if (string_list_add(globs, glob) < 0)
    return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  /* A shell completes the name of a directory with a slash. */
  char *kept = globs->items[globs->count - 1];
  size_t last = strlen(kept) - 1;
  if (kind == LABEL_CGROUP && last && kept[last] == '/')
    kept[last] = '\0';
  return 0;
}

int presentation_take_option(struct presentation *presentation, int code, const char *value,
                             struct problem *problem) {
  struct input *diff = &presentation->diff;
  uint64_t top = 0;
  int error = 0;
  switch (code) {
  case 'o':
    presentation->output = value;
    return value[0] ? 0 : problem_set(problem, -EINVAL, "--output takes the name of a file");
  case OPTION_FORMAT:
    presentation->format_given = report_format_parse(value, &presentation->report.format);
    if (presentation->format_given)
      return 0;
    return problem_set(problem, -EINVAL,
                       "--format takes text, json, folded, pprof, html or bolt, not '%s'", value);
  case OPTION_SAVE:
    presentation->save = value;
    return value[0] ? 0 : problem_set(problem, -EINVAL, "--save takes the name of a file");
  case OPTION_BINARY:
    presentation->binary_path = value;
    return value[0] ? 0 : problem_set(problem, -EINVAL, "--binary takes the name of a file");
  case OPTION_NO_INLINE:
    presentation->report.no_inline = true;
    return 0;
  case OPTION_DIFF:
    diff->path = value;
    return 0;
  case OPTION_DIFF_SINCE:
    return input_set_time(diff, &diff->since_ns, "--diff-since", value, problem);
  case OPTION_DIFF_UNTIL:
    return input_set_time(diff, &diff->until_ns, "--diff-until", value, problem);
  case OPTION_EVENT:
    presentation->report.event = value;
    return 0;
  case OPTION_TASK:
    presentation->report.task = value;
    return 0;
  case OPTION_CGROUP:
    return take_glob(&presentation->report.selection, LABEL_CGROUP, value, problem);
  case OPTION_PROCESS:
    return take_glob(&presentation->report.selection, LABEL_PROCESS, value, problem);
  case OPTION_THREAD:
    return take_glob(&presentation->report.selection, LABEL_THREAD, value, problem);
  default:
    error = option_number("--top", value, 1, TOP_MAX, &top, problem);
    presentation->report.top = top;
    return error;
  }
}

static bool has_ending(const char *path, const char *ending) {
  size_t length = strlen(path), ending_length = strlen(ending);
  return length >= ending_length && strcasecmp(path + length - ending_length, ending) == 0;
}

/* False for an ending that promises a kind of file that we do not write. */
static bool format_by_ending(const char *path, enum report_format *ret) {
  static const struct {
    const char *ending;
    enum report_format format;
  } known[] = {
      {".json", REPORT_JSON},      {".html", REPORT_HTML},        {".htm", REPORT_HTML},
      {".folded", REPORT_FOLDED},  {".collapsed", REPORT_FOLDED}, {".pprof", REPORT_PPROF},
      {".pprof.gz", REPORT_PPROF}, {".pb.gz", REPORT_PPROF},      {".pb", REPORT_PPROF},
      {".fdata", REPORT_BOLT},
  };
  static const char *const foreign[] = {".svg", ".png", ".jpg", ".jpeg", ".gif", ".pdf",
                                        ".csv", ".xml", ".gz",  ".xz",   ".zst", ".zip"};
  *ret = REPORT_TEXT;
  for (size_t i = 0; i < ARRAY_LENGTH(known); i++) {
    if (has_ending(path, known[i].ending)) {
      *ret = known[i].format;
      return true;
    }
  }
  for (size_t i = 0; i < ARRAY_LENGTH(foreign); i++)
    if (has_ending(path, foreign[i]))
      return false;
  return true;
}

static bool same_file(const char *input, const char *output) {
  struct stat in, out;
  if (!input || !output || stat(output, &out) < 0 || !S_ISREG(out.st_mode))
    return false;
  int result = strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &in) : stat(input, &in);
  return result == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino;
}

static bool may_hold_snapshot(const char *path, const char *output) {
  struct stat status;
  return !destination_is_standard_output(path) && (!output || strcmp(path, output) != 0) &&
         (stat(path, &status) < 0 || S_ISREG(status.st_mode));
}

static const char *find_bolt_conflict(const struct presentation *presentation) {
  const char *binary = presentation->binary_path;
  if (presentation->report.format != REPORT_BOLT)
    return binary ? "--binary is for --format bolt" : NULL;
  if (!binary)
    return "a profile for BOLT needs --binary, with the program or library that is to be rewritten";
  if (presentation->diff.path)
    return "a profile for BOLT has no place for --diff";
  if (same_file(binary, presentation->output) || same_file(binary, presentation->save))
    return "the output would replace the file of --binary";
  /* Its names cannot be made harmless. */
  if (destination_is_standard_output(presentation->output) && isatty(STDOUT_FILENO))
    return "a profile for BOLT is not for a terminal, so name a file for it with -o";
  return NULL;
}

/* NULL when the options agree. */
static const char *find_conflict(const struct presentation *presentation, const char *input) {
  const struct input *diff = &presentation->diff;
  if (!diff->path && (diff->since_ns || diff->until_ns))
    return "--diff-since and --diff-until need --diff";
  if (input && diff->path && strcmp(input, "-") == 0 && strcmp(diff->path, "-") == 0)
    return "standard input can be read only once";
  if (presentation->save && !may_hold_snapshot(presentation->save, presentation->output))
    return "--save takes a regular file of its own";
  if (same_file(input, presentation->output) || same_file(diff->path, presentation->output) ||
      same_file(input, presentation->save))
    return "the output would replace a file that the report is made from";
  if (presentation->report.format == REPORT_PPROF &&
      destination_is_standard_output(presentation->output) && isatty(STDOUT_FILENO))
    return "pprof is binary, so name a file for it with -o";
  return find_bolt_conflict(presentation);
}

/* pprof has a way of its own to hold inlined calls, and BOLT sees only machine code. */
static struct profile_expander *find_expander(struct presentation *presentation) {
  const struct report_options *report = &presentation->report;
  if (report->no_inline || report->format == REPORT_PPROF || report->format == REPORT_BOLT)
    return NULL;
  return &presentation->inlining.expander;
}

static int create_timelines(struct presentation *presentation) {
  const struct report_options *report = &presentation->report;
  if (report->format == REPORT_FOLDED || report->format == REPORT_PPROF ||
      report->format == REPORT_BOLT)
    return 0;
  int error = timeline_create(&report->selection, report->task, &presentation->timeline);
  if (error < 0 || report->format != REPORT_HTML)
    return error;
  timeline_keep_stacks(presentation->timeline);
  error = timeline_create(&report->selection, report->task, &presentation->diff.timeline);
  if (!error)
    timeline_keep_stacks(presentation->diff.timeline);
  return error;
}

enum status presentation_prepare(struct presentation *presentation, const struct command *command,
                                 const char *input) {
  if (!presentation->format_given && presentation->output &&
      !format_by_ending(presentation->output, &presentation->report.format))
    return command_misused(command,
                           "no format has the ending of '%s': use .html for a flame graph, .txt, "
                           ".json, .folded or .pb.gz, or give --format",
                           presentation->output);
  presentation->diff.detail = report_detail(presentation->report.format);
  const char *conflict = find_conflict(presentation, input);
  if (conflict)
    return command_misused(command, "%s", conflict);
  if (source_lines_create(&presentation->report.lines) < 0 || create_timelines(presentation) < 0)
    return command_fail("%s", strerror(ENOMEM));
  inlining_init(&presentation->inlining, presentation->report.lines);
  presentation->diff.expander = find_expander(presentation);
  struct problem problem;
  if (destination_check(presentation->output, &problem) < 0 ||
      destination_check(presentation->save, &problem) < 0 ||
      (presentation->diff.path &&
       input_read(&presentation->diff, &presentation->baseline, &problem) < 0))
    return command_fail("%s", problem.text);
  if (presentation->binary_path &&
      bolt_binary_create(presentation->binary_path, &presentation->binary, &problem) < 0)
    return command_fail("%s", problem.text);
  return STATUS_DONE;
}

void presentation_expect_whole(struct presentation *presentation) {
  presentation->expands_afterwards = true;
  timeline_defer_names(presentation->timeline);
}

void presentation_direct_input(struct presentation *presentation, struct input *input) {
  const struct bolt_binary *binary = presentation->binary;
  if (binary)
    input->known_build = (struct known_build){binary->absolute_path, binary->identity};
  input->timeline = presentation->timeline;
  if (presentation->save) {
    presentation_expect_whole(presentation);
    return;
  }
  input->detail = report_detail(presentation->report.format);
  input->expander = find_expander(presentation);
}

static int expand_afterwards(struct presentation *presentation, struct profile *profile) {
  struct inlining *inlining = find_expander(presentation) ? &presentation->inlining : NULL;
  size_t count = profile->frames.count;
  CLEANUP_FREE uint32_t *functions = calloc(count + 1, sizeof *functions);
  if (!functions || (inlining && inlining_expand_profile(inlining, profile) < 0))
    return -ENOMEM;
  for (uint32_t id = 0; id < count; id++) {
    uint32_t innermost = inlining ? inlining_innermost(inlining, profile, id) : id;
    functions[id] = profile_frame_at(profile, innermost).function;
  }
  if (inlining)
    timeline_expand_stacks(presentation->timeline, profile, &inlining->expander);
  timeline_name_frames(presentation->timeline, functions);
  return 0;
}

static void warn_of_uneven_inlining(const struct presentation *presentation) {
  if (!presentation->baseline || presentation->report.no_inline)
    return;
  const char *path = source_lines_uneven_path(presentation->report.lines);
  if (!path)
    return;
  char shown[256];
  name_escape(path, shown, sizeof shown);
  log_message(LOG_LEVEL_WARNING,
              "only one build of %s has debug information, so time will seem to move between its "
              "functions and those inlined into them; --no-inline compares like with like",
              shown);
}

/* Asked without adopting the locale, which would change how numbers are written. */
static bool locale_is_utf8(void) {
  locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
  if (!locale)
    return false;
  bool utf8 = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
  freelocale(locale);
  return utf8;
}

static enum status write_report(const struct presentation *presentation,
                                const struct recording *recording, const char *title) {
  struct problem problem;
  struct destination destination;
  if (destination_open(&destination, presentation->output, &problem) < 0)
    return command_fail("%s", problem.text);
  struct report_options options = presentation->report;
  options.title = title;
  options.baseline = presentation->baseline;
  options.binary = presentation->binary;
  options.timeline = presentation->timeline;
  options.baseline_timeline = presentation->diff.timeline;
  options.unicode = locale_is_utf8();
  struct winsize window;
  if (ioctl(fileno(destination.stream), TIOCGWINSZ, &window) == 0)
    options.columns = window.ws_col;
  int error = report_write(destination.stream, recording, &options, &problem);
  if (error < 0)
    destination_abandon(&destination);
  else
    error = destination_commit(&destination, &problem);
  return error < 0 ? command_fail("%s", problem.text) : STATUS_DONE;
}

enum status presentation_write(struct presentation *presentation, struct recording *recording,
                               const char *title) {
  struct problem problem;
  enum status saved = STATUS_DONE;
  if (presentation->save && snapshot_save(presentation->save, recording, &problem) < 0)
    saved = command_fail("%s", problem.text);
  if (presentation->expands_afterwards && expand_afterwards(presentation, &recording->profile) < 0)
    return command_fail("%s", strerror(ENOMEM));
  enum status written = write_report(presentation, recording, title);
  warn_of_uneven_inlining(presentation);
  return written == STATUS_DONE ? saved : written;
}
