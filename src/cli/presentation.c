#include "cli/presentation.h"

#include "cli/destination.h"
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
}

int presentation_take_option(struct presentation *presentation, int code, const char *value,
                             struct problem *problem) {
  struct source *diff = &presentation->diff;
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
                       "--format takes text, json, folded, pprof or html, not '%s'", value);
  case OPTION_SAVE:
    presentation->save = value;
    return value[0] ? 0 : problem_set(problem, -EINVAL, "--save takes the name of a file");
  case OPTION_DIFF:
    diff->path = value;
    return 0;
  case OPTION_DIFF_SINCE:
    return source_set_time(diff, &diff->since_ns, "--diff-since", value, problem);
  case OPTION_DIFF_UNTIL:
    return source_set_time(diff, &diff->until_ns, "--diff-until", value, problem);
  case OPTION_EVENT:
    presentation->report.event = value;
    return 0;
  case OPTION_TASK:
    presentation->report.task = value;
    return 0;
  default:
    error = option_number("--top", value, 1, TOP_MAX, &top, problem);
    presentation->report.top = top;
    return error;
  }
}

static enum report_format format_by_ending(const char *path) {
  const char *dot = path ? strrchr(path, '.') : NULL;
  enum report_format format;
  if (dot && report_format_parse(dot + 1, &format))
    return format;
  const char *protobuf = path ? strstr(path, ".pb.gz") : NULL;
  return protobuf && protobuf + strlen(".pb") == dot ? REPORT_PPROF : REPORT_TEXT;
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

/* NULL when the options agree. */
static const char *find_conflict(const struct presentation *presentation, const char *input) {
  const struct source *diff = &presentation->diff;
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
  return NULL;
}

enum status presentation_prepare(struct presentation *presentation, const struct command *command,
                                 const char *input) {
  if (!presentation->format_given)
    presentation->report.format = format_by_ending(presentation->output);
  presentation->diff.detail = report_detail(presentation->report.format);
  const char *conflict = find_conflict(presentation, input);
  if (conflict)
    return command_misused(command, "%s", conflict);
  struct problem problem;
  if (destination_check(presentation->output, &problem) < 0 ||
      destination_check(presentation->save, &problem) < 0 ||
      (presentation->diff.path &&
       source_read(&presentation->diff, &presentation->baseline, &problem) < 0))
    return command_fail("%s", problem.text);
  return STATUS_DONE;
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

enum status presentation_write(const struct presentation *presentation,
                               const struct recording *recording, const char *title) {
  struct problem problem;
  enum status saved = STATUS_DONE;
  if (presentation->save && snapshot_save(presentation->save, recording, &problem) < 0)
    saved = command_fail("%s", problem.text);
  enum status written = write_report(presentation, recording, title);
  return written == STATUS_DONE ? saved : written;
}
