#include "output/reports/charts.h"
#include "output/reports/distributions.h"
#include "output/reports/names.h"
#include "output/reports/topdown.h"
#include "output/series/hash8.h"
#include "output/snapshots/json.h"
#include "output/snapshots/vocabulary.h"

#include <errno.h>
#include <limits.h>
#include <math.h>

#define REPORT_JSON_VERSION 1
#define SHARE_DIGITS 6
#define VALUE_DIGITS 15

static const char *const chart_keys[CHART_COUNT] = {
    [CHART_SERVICES] = "services", [CHART_CHANGES] = "changes", [CHART_SELF] = "self",
    [CHART_TOTAL] = "total",       [CHART_LINES] = "lines",     [CHART_PROCESSES] = "processes",
    [CHART_THREADS] = "threads",   [CHART_TASKS] = "tasks",
};

void json_put_name(yajl_gen json, const char *name) {
  char shown[SNAPSHOT_TEXT_MAX + 1];
  name_escape(name, shown, sizeof shown);
  json_string(json, shown);
}

/* Each of these three leaves out what is unknown. */
static void put_known_name(yajl_gen json, const char *key, const char *name) {
  if (!name || !name[0])
    return;
  json_string(json, key);
  json_put_name(json, name);
}

static void put_known_integer(yajl_gen json, const char *key, uint64_t value) {
  if (value)
    json_member_integer(json, key, value);
}

static void put_known_real(yajl_gen json, const char *key, double value, int digits) {
  if (!isfinite(value))
    return;
  json_string(json, key);
  json_real(json, value, digits);
}

void json_put_boolean(yajl_gen json, const char *key, bool value) {
  json_string(json, key);
  yajl_gen_bool(json, value);
}

static void put_topdown(yajl_gen json, const struct recording *recording) {
  struct topdown topdown;
  topdown_judge(recording, NULL, &topdown);
  put_known_name(json, "reading", topdown.reading);
  put_known_name(json, "advice", topdown.advice);
  put_known_real(json, "ipc", recording_ipc(recording), SHARE_DIGITS);
  json_member_open_map(json, "topdown");
  for (const struct topdown_row *row = topdown.rows; row < topdown.rows + topdown.count; row++) {
    json_member_open_map(json, row->name);
    json_member_integer(json, "level", (uint64_t)row->level);
    put_known_real(json, "percent", row->percent, SHARE_DIGITS);
    put_known_real(json, "measured_percent", row->measured_percent, SHARE_DIGITS);
    put_known_real(json, "threshold", row->threshold, SHARE_DIGITS);
    json_put_boolean(json, "flagged", row->flagged);
    yajl_gen_map_close(json);
  }
  yajl_gen_map_close(json);
}

static void put_counts(yajl_gen json, const struct recording *recording) {
  json_member_open_map(json, "counts");
  for (size_t i = 0; i < recording->counter_count; i++) {
    const struct recorded_counter *counter = &recording->counters[i];
    if (counter->family != COUNTER_EVENT)
      continue;
    json_put_name(json, counter->name);
    json_real(json, round(counter->sum), 17);
  }
  yajl_gen_map_close(json);
}

static void put_statistics(yajl_gen json, const struct histogram *histogram) {
  json_member_integer(json, "samples", histogram->samples);
  json_member_integer(json, "slow_samples", histogram->slow_samples);
  json_member_integer(json, "sum", histogram->sum);
  json_member_integer(json, "weight", histogram->weight);
  put_known_real(json, "mean", histogram->weighted_sum / (double)histogram->weight, SHARE_DIGITS);
  put_known_real(json, "p50", distribution_quantile(histogram, 0.5), VALUE_DIGITS);
  put_known_real(json, "p90", distribution_quantile(histogram, 0.9), VALUE_DIGITS);
  put_known_real(json, "p99", distribution_quantile(histogram, 0.99), VALUE_DIGITS);
  put_known_real(json, "p999", distribution_quantile(histogram, 0.999), VALUE_DIGITS);
  json_member_integer(json, "max", histogram->max);
}

static void put_buckets(yajl_gen json, const struct histogram *histogram) {
  struct bucket buckets[BUCKETS_MAX];
  size_t count = distribution_buckets(histogram, true, buckets);
  json_member_open_array(json, "buckets");
  for (size_t i = 0; i < count; i++) {
    yajl_gen_map_open(json);
    json_member_integer(json, "le", buckets[i].bound);
    json_member_integer(json, "weight", buckets[i].weight);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
}

static void put_scopes(yajl_gen json, const struct recording *recording,
                       const struct latency *whole) {
  json_member_open_map(json, "scopes");
  struct latency part;
  for (size_t position = 0; distribution_next_scope(recording, whole, &position, &part);) {
    char label[PATH_MAX];
    scope_label(part.scope, label, sizeof label);
    json_put_name(json, label);
    yajl_gen_map_open(json);
    put_statistics(json, part.histogram);
    yajl_gen_map_close(json);
  }
  yajl_gen_map_close(json);
}

static int put_distributions(yajl_gen json, const struct recording *recording,
                             const struct distribution_kind *kind, const char *task) {
  CLEANUP_FREE struct latency *list = NULL;
  size_t count;
  if (distributions_list(recording, kind, task, &list, &count) < 0)
    return -ENOMEM;
  json_member_open_map(json, kind->key);
  for (size_t i = 0; i < count; i++) {
    json_put_name(json, list[i].name);
    yajl_gen_map_open(json);
    put_known_name(json, "meaning", distribution_meaning(&list[i]));
    put_statistics(json, list[i].histogram);
    put_buckets(json, list[i].histogram);
    put_scopes(json, recording, &list[i]);
    yajl_gen_map_close(json);
  }
  yajl_gen_map_close(json);
  return 0;
}

/* All that the recording and its baseline each have of their own. */
static int put_summary(yajl_gen json, const struct recording *recording, const char *task) {
  put_known_name(json, "host", recording->host);
  put_known_integer(json, "start_ns", recording->start_ns);
  put_known_integer(json, "end_ns", recording->end_ns);
  put_known_integer(json, "gap_ns", recording->gap_ns);
  put_known_integer(json, "overlap_ns", recording->overlap_ns);
  json_member_integer(json, "samples", recording->samples);
  json_member_integer(json, "lost", recording->lost);
  put_known_integer(json, "memload_threshold_cycles", recording->memload_threshold_cycles);
  put_known_integer(json, "memload_period", recording->memload_period);
  if (recording->max_slowdown > 1)
    put_known_real(json, "max_slowdown", recording->max_slowdown, SHARE_DIGITS);
  put_topdown(json, recording);
  put_counts(json, recording);
  int error = 0;
  for (size_t i = 0; !error && i < ARRAY_LENGTH(distribution_kinds); i++)
    error = put_distributions(json, recording, &distribution_kinds[i], task);
  return error;
}

static void put_bar(yajl_gen json, const struct bar *bar) {
  yajl_gen_map_open(json);
  put_known_name(json, "service", bar->service);
  put_known_name(json, "cgroup", bar->cgroup);
  put_known_name(json, "process", bar->process);
  put_known_name(json, "thread", bar->thread);
  put_known_name(json, "function", bar->function);
  if (bar->function && !bar->file) {
    char hash8[9];
    snprintf(hash8, sizeof hash8, "%08x", hash8_join(hash8_of(bar->process), bar->function));
    json_member_string(json, "hash8", hash8);
  }
  put_known_name(json, "file", bar->file);
  put_known_name(json, "short_file", bar->short_file);
  put_known_integer(json, "line", bar->line);
  put_known_name(json, "task", bar->task);
  json_member_integer(json, "samples", bar->amount.samples);
  json_member_integer(json, "weight", bar->amount.weight);
  put_known_real(json, "percent", bar->now.percent, SHARE_DIGITS);
  put_known_real(json, "baseline_percent", bar->baseline.percent, SHARE_DIGITS);
  put_known_real(json, "rate", bar->now.rate, SHARE_DIGITS);
  put_known_real(json, "baseline_rate", bar->baseline.rate, SHARE_DIGITS);
  yajl_gen_map_close(json);
}

static void put_rates(yajl_gen json, const struct timeline_row *row, size_t columns) {
  json_member_open_array(json, "rates");
  for (size_t i = 0; i < columns; i++) {
    if (isfinite(row->rates[i]))
      json_real(json, row->rates[i], SHARE_DIGITS);
    else
      yajl_gen_null(json);
  }
  yajl_gen_array_close(json);
}

static void put_timeline(yajl_gen json, const struct event_charts *charts) {
  json_member_open_map(json, "timeline");
  json_member_integer(json, "start_ns", charts->axis.start_ns);
  json_member_integer(json, "step_ns", charts->axis.step_ns);
  put_rates(json, &charts->timeline[0], charts->axis.columns);
  json_member_open_array(json, "functions");
  for (size_t i = 1; i < charts->timeline_rows; i++) {
    const struct timeline_row *row = &charts->timeline[i];
    yajl_gen_map_open(json);
    put_known_name(json, "process", row->bar->process);
    put_known_name(json, "function", row->bar->function);
    put_rates(json, row, charts->axis.columns);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}

static void put_selection(yajl_gen json, const struct selection *selection) {
  json_member_open_map(json, "selection");
  for (enum label_kind kind = 0; kind < LABEL_KINDS; kind++) {
    const struct string_list *globs = &selection->globs[kind];
    if (!globs->count)
      continue;
    json_member_open_array(json, label_kind_name(kind));
    for (size_t i = 0; i < globs->count; i++)
      json_put_name(json, globs->items[i]);
    yajl_gen_array_close(json);
  }
  yajl_gen_map_close(json);
}

static void put_missing_lines(yajl_gen json, const struct event_charts *charts) {
  json_member_open_array(json, "missing_lines");
  for (size_t i = 0; i < charts->missing_lines_count; i++) {
    const struct missing_lines *missing = &charts->missing_lines[i];
    yajl_gen_map_open(json);
    put_known_name(json, "file", missing->file);
    put_known_real(json, "percent", missing->percent, SHARE_DIGITS);
    json_member_string(json, "reason", missing->reason);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
}

static int put_event(yajl_gen json, const struct report *report, uint32_t event) {
  __attribute__((cleanup(event_charts_deinit))) struct event_charts charts;
  if (event_charts_init(&charts, report, event) < 0)
    return -ENOMEM;
  json_put_name(json, charts.event->name);
  yajl_gen_map_open(json);
  json_member_string(json, "unit", vocabulary_word(&unit_words, charts.event->unit));
  json_member_integer(json, "samples", charts.whole.samples);
  json_member_integer(json, "weight", charts.whole.weight);
  put_known_integer(json, "shortest_period", charts.event->shortest_period);
  json_member_integer(json, "cut_samples", charts.cut.samples);
  json_member_integer(json, "other_samples", charts.other.samples);
  json_put_boolean(json, "has_callers", charts.has_callers);
  put_known_real(json, "rate", charts.rate, SHARE_DIGITS);
  put_known_real(json, "baseline_rate", charts.baseline_rate, SHARE_DIGITS);
  if (charts.timeline_rows)
    put_timeline(json, &charts);
  if (charts.missing_lines_count)
    put_missing_lines(json, &charts);
  for (enum chart_kind kind = 0; kind < CHART_COUNT; kind++) {
    if (kind == CHART_CHANGES && !charts.compared)
      continue;
    json_member_open_array(json, chart_keys[kind]);
    for (size_t i = 0; i < charts.charts[kind].count; i++)
      put_bar(json, &charts.charts[kind].bars[i]);
    yajl_gen_array_close(json);
  }
  yajl_gen_map_close(json);
  return 0;
}

int json_put_measurements(yajl_gen json, const struct report *report) {
  const struct report_options *options = &report->options;
  json_member_string(json, "format", "cpustall-report");
  json_member_integer(json, "version", REPORT_JSON_VERSION);
  put_known_name(json, "title", options->title);
  put_known_name(json, "command_failure", options->command_failure);
  put_known_name(json, "task", options->task);
  if (selection_narrows(&options->selection))
    put_selection(json, &options->selection);
  int error = put_summary(json, report->recording, options->task);
  struct topdown topdown;
  topdown_judge(report->recording, NULL, &topdown);
  if (!topdown.count)
    put_known_name(json, "no_topdown_reason", report_no_topdown_reason(report));
  if (!error && options->baseline) {
    json_member_open_map(json, "baseline");
    error = put_summary(json, options->baseline, options->task);
    yajl_gen_map_close(json);
  }
  return error;
}

static int put_events(yajl_gen json, const struct report *report) {
  json_member_open_map(json, "events");
  for (uint32_t event = 0; event < report->recording->profile.event_count; event++)
    if (report_shows_event(report, event) && put_event(json, report, event) < 0)
      return -ENOMEM;
  yajl_gen_map_close(json);
  return 0;
}

void json_print_to_file(void *out, const char *text, size_t size) {
  fwrite_unlocked(text, 1, size, out);
}

int json_write(const struct report *report) {
  struct json_writer writer;
  yajl_gen json = json_writer_init(&writer, json_print_to_file, report->out);
  yajl_gen_config(json, yajl_gen_beautify, 1);
  yajl_gen_config(json, yajl_gen_indent_string, "  ");
  yajl_gen_map_open(json);
  if (json_put_measurements(json, report) < 0 || put_events(json, report) < 0)
    return -ENOMEM;
  yajl_gen_map_close(json);
  return 0;
}
