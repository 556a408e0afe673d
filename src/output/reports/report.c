#include "output/reports/formats.h"

#include "base/util.h"
#include "output/reports/names.h"
#include "output/reports/refusal.h"
#include "output/series/bottleneck_series.h"

#include <errno.h>
#include <string.h>

static const struct {
  const char *name;
  int (*write)(const struct report *report);
  size_t default_top;
  enum profile_detail detail;
} formats[] = {
    [REPORT_TEXT] = {"text", text_write, 15, PROFILE_TOTALS},
    [REPORT_JSON] = {"json", json_write, 1000, PROFILE_TOTALS},
    [REPORT_FOLDED] = {"folded", folded_write, 1, PROFILE_FUNCTIONS},
    [REPORT_PPROF] = {"pprof", pprof_write, 1, PROFILE_WHOLE},
    [REPORT_HTML] = {"html", html_write, 15, PROFILE_LEAVES},
    [REPORT_BOLT] = {"bolt", bolt_write, 1, PROFILE_TOTALS},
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

const struct recording *report_recording(const struct report *report, enum report_side side) {
  return side == SIDE_NOW ? report->recording : report->options.baseline;
}

struct ranking_filter report_filter(const struct report *report, enum report_side side,
                                    uint32_t event) {
  return (struct ranking_filter){
      .event = event, .task = report->options.task, .matches = report->matches[side]};
}

bool report_shows_event(const struct report *report, uint32_t event) {
  return !report->options.event || (int)event == report->event;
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

const char *report_no_topdown_reason(const struct report *report) {
  if (report->options.no_topdown_reason)
    return report->options.no_topdown_reason;
  return "the recording has no top-down counters; `cpustall doctor` tells whether its host can "
         "count them";
}

const char *process_name(const struct profile *profile, uint32_t text) {
  return text == PROFILE_NO_TEXT ? "[unknown]" : profile_text(profile, text);
}

static int refuse_event(const struct profile *profile, const char *where, const char *name,
                        struct problem *problem) {
  struct refusal refusal = refusal_begin(problem, where, "event", name);
  for (size_t i = 0; i < profile->event_count; i++)
    refusal_list(&refusal, profile->events[i].name);
  return refusal_end(&refusal);
}

static int choose_event(const struct profile *profile, const char *name) {
  if (name && strcmp(name, BOTTLENECK_EVENT) == 0)
    return bottleneck_series_event(profile);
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
  struct refusal refusal = refusal_begin(problem, "recording", "task", task);
  for (size_t i = 0; i < latencies_count(&recording->latencies); i++) {
    struct latency latency = latencies_at(&recording->latencies, i);
    if (latency.kind != LATENCY_TASK || latency.scope.kind != SCOPE_ALL)
      continue;
    if (strcmp(latency.name, task) == 0)
      return 0;
    refusal_list(&refusal, latency.name);
  }
  return refusal_end(&refusal);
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
  int error = selection_check(&options->selection, profile, problem);
  if (!error && options->baseline)
    error = selection_check_baseline(&options->selection, &options->baseline->profile, problem);
  if (!error && options->task)
    error = check_task(report->recording, options->task, problem);
  return error;
}

static int write_selected(struct report report) {
  const struct report_options *options = &report.options;
  CLEANUP_FREE struct label_matches *now = NULL, *before = NULL;
  if (selection_narrows(&options->selection)) {
    now = selection_match(&options->selection, &report.recording->profile);
    if (options->baseline)
      before = selection_match(&options->selection, &options->baseline->profile);
    if (!now || (options->baseline && !before))
      return -ENOMEM;
  }
  report.matches[SIDE_NOW] = now;
  report.matches[SIDE_BASELINE] = before;
  return formats[options->format].write(&report);
}

int report_write(FILE *out, const struct recording *recording, const struct report_options *options,
                 struct problem *problem) {
  struct report report = {.out = out,
                          .recording = recording,
                          .options = *options,
                          .event = choose_event(&recording->profile, options->event),
                          .problem = problem};
  if (!options->top)
    report.options.top = formats[options->format].default_top;
  int error = check_choices(&report, problem);
  if (error < 0)
    return error;
  problem->text[0] = '\0';
  error = write_selected(report);
  if (error < 0 && problem->text[0])
    return error;
  if (!error && (fflush(out) == EOF || ferror(out)))
    error = negative_errno();
  return error ? problem_set(problem, error, "cannot write the report: %s", strerror(-error)) : 0;
}
