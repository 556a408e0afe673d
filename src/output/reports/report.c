#include "output/reports/formats.h"

#include "output/reports/names.h"

#include <errno.h>
#include <string.h>

#define NAMES_LISTED_MAX 12

static const struct {
  const char *name;
  int (*write)(const struct report *report);
  size_t default_top;
  enum profile_detail detail;
} formats[] = {
    [REPORT_TEXT] = {"text", text_write, 15, PROFILE_TOTALS},
    [REPORT_JSON] = {"json", json_write, 1000, PROFILE_TOTALS},
    [REPORT_FOLDED] = {"folded", folded_write, 1, PROFILE_NAMES},
    [REPORT_PPROF] = {"pprof", pprof_write, 1, PROFILE_WHOLE},
    [REPORT_HTML] = {"html", html_write, 15, PROFILE_NAMES},
};

enum profile_detail report_detail(enum report_format format) {
  return formats[format].detail;
}

bool report_format_parse(const char *name, enum report_format *ret) {
  for (size_t format = 0; format < ARRAY_LENGTH(formats); format++) {
    if (strcmp(formats[format].name, name) == 0) {
      *ret = (enum report_format)format;
      return true;
    }
  }
  return false;
}

void report_print_name(FILE *out, const char *name) {
  name_print(out, name, '\0');
}

bool report_shows_event(const struct report *report, uint32_t event) {
  return !report->options.event || report->options.format == REPORT_HTML ||
         (int)event == report->event;
}

int report_baseline_event(const struct report *report, uint32_t event) {
  const struct profile_event *wanted = &report->recording->profile.events[event];
  const struct recording *baseline = report->options.baseline;
  for (size_t i = 0; baseline && i < baseline->profile.event_count; i++)
    if (baseline->profile.events[i].unit == wanted->unit &&
        strcmp(baseline->profile.events[i].name, wanted->name) == 0)
      return (int)i;
  return -1;
}

const char *process_name(const struct profile *profile, uint32_t text) {
  return text == PROFILE_NO_TEXT ? "[unknown]" : profile_text(profile, text);
}

/* Adds to a problem that ends in "it has". */
static void list_name(struct problem *problem, size_t position, const char *name) {
  char shown[64];
  name_escape(name, shown, sizeof shown);
  size_t used = strlen(problem->text);
  if (position <= NAMES_LISTED_MAX)
    snprintf(problem->text + used, sizeof problem->text - used, "%s %s", position ? "," : "",
             position < NAMES_LISTED_MAX ? shown : "and more");
}

static int begin_refusal(struct problem *problem, const char *where, const char *what,
                         const char *name) {
  char shown[128];
  name_escape(name, shown, sizeof shown);
  return problem_set(problem, -ENOENT, "the %s has no %s \"%s\"; it has", where, what, shown);
}

static int refuse_event(const struct profile *profile, const char *where, const char *name,
                        struct problem *problem) {
  int error = begin_refusal(problem, where, "event", name);
  for (size_t i = 0; i < LARGER(profile->event_count, 1); i++)
    list_name(problem, i, profile->event_count ? profile->events[i].name : "none");
  return error;
}

static int choose_event(const struct profile *profile, const char *name) {
  int busiest = -1;
  for (int i = 0; i < (int)profile->event_count; i++) {
    if (strcmp(profile->events[i].name, name ? name : "cpu") == 0)
      return i;
    if (busiest < 0 || profile->events[i].samples > profile->events[busiest].samples)
      busiest = i;
  }
  return name ? -1 : busiest;
}

static int check_task(const struct recording *recording, const char *task,
                      struct problem *problem) {
  const struct profile *profile = &recording->profile;
  for (uint32_t id = 0; id < profile->stacks.count; id++)
    if (strcmp(task, profile_text(profile, profile_stack_at(profile, id).labels.task)) == 0)
      return 0;
  int error = begin_refusal(problem, "recording", "task", task);
  size_t listed = 0;
  for (size_t i = 0; i < latencies_count(&recording->latencies); i++) {
    struct latency latency = latencies_at(&recording->latencies, i);
    if (latency.kind != LATENCY_TASK || latency.scope.kind != SCOPE_ALL)
      continue;
    if (strcmp(latency.name, task) == 0)
      return 0;
    list_name(problem, listed++, latency.name);
  }
  if (!listed)
    list_name(problem, 0, "none");
  return error;
}

static int check_choices(const struct report *report, struct problem *problem) {
  const struct report_options *options = &report->options;
  const struct profile *profile = &report->recording->profile;
  if (options->event && report->event < 0)
    return refuse_event(profile, "recording", options->event, problem);
  bool one_event = options->format == REPORT_FOLDED || options->format == REPORT_PPROF;
  if (one_event && options->baseline && report->event >= 0 &&
      report_baseline_event(report, (uint32_t)report->event) < 0)
    return refuse_event(&options->baseline->profile, "baseline",
                        profile->events[report->event].name, problem);
  return options->task ? check_task(report->recording, options->task, problem) : 0;
}

int report_write(FILE *out, const struct recording *recording, const struct report_options *options,
                 struct problem *problem) {
  struct report report = {out, recording, *options,
                          choose_event(&recording->profile, options->event)};
  if (!options->top)
    report.options.top = formats[options->format].default_top;
  int error = check_choices(&report, problem);
  if (error < 0)
    return error;
  error = formats[options->format].write(&report);
  if (!error && (fflush(out) == EOF || ferror(out)))
    error = errno ? -errno : -EIO;
  return error ? problem_set(problem, error, "cannot write the report: %s", strerror(-error)) : 0;
}
