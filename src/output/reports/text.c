#include "base/clock.h"
#include "output/reports/charts.h"
#include "output/reports/distributions.h"
#include "output/reports/names.h"
#include "output/reports/topdown.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#define BAR_COLUMNS 16
#define HISTOGRAM_BAR_COLUMNS 40
#define PROCESS_COLUMNS_MAX 16
#define LABEL_COLUMNS_MAX 40
#define NAME_COLUMNS_MIN 24

struct figure {
  char text[32];
};

/* With `padded`, it takes all its columns. */
static void print_bar(const struct report *report, double fraction, int columns, bool padded) {
  static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
  long left = fraction > 0 ? LARGER(lround(fmin(fraction, 1) * columns * 8), 1) : 0;
  for (int column = 0; column < columns && (padded || left > 0); column++, left -= 8) {
    if (report->options.unicode)
      fputs(eighths[LARGER(SMALLER(left, 8), 0)], report->out);
    else
      fputc(left >= 4 || (left > 0 && !column) ? '#' : ' ', report->out);
  }
}

static void print_padded(FILE *out, const char *name, size_t columns) {
  fprintf(out, "%*s", (int)(columns - name_print_within(out, name, columns)), "");
}

/* Prints the last name of a row that has `used` columns already. */
static void print_last_name(const struct report *report, const char *name, size_t used) {
  size_t columns = report->options.columns;
  size_t room = columns > used + NAME_COLUMNS_MIN ? columns - used : NAME_COLUMNS_MIN;
  name_print_within(report->out, name, columns ? room : SIZE_MAX);
  fputc('\n', report->out);
}

static struct figure duration(double ns) {
  static const char *const units[] = {"ns", "us", "ms", "s"};
  size_t unit = 0;
  ns = round(ns);
  for (; unit < ARRAY_LENGTH(units) - 1 && ns >= 999.5; unit++)
    ns /= 1000;
  struct figure figure;
  snprintf(figure.text, sizeof figure.text, "%.*f %s", !unit || ns >= 99.95 ? 0 : 1 + (ns < 9.995),
           ns, units[unit]);
  return figure;
}

static struct figure latency_figure(const struct distribution_kind *kind, double value) {
  struct figure figure;
  snprintf(figure.text, sizeof figure.text, "%.0f", round(value));
  return kind->nanoseconds ? duration(value) : figure;
}

static void print_time(FILE *out, const char *preposition, uint64_t ns) {
  char text[64];
  struct tm parts;
  localtime_r(&(time_t){(time_t)(ns / NS_PER_S)}, &parts);
  strftime(text, sizeof text, "%F %T %Z", &parts);
  fprintf(out, "%s %s", preposition, text);
}

static void print_span(FILE *out, const char *heading, const struct recording *recording) {
  fprintf(out, "%s%" PRIu64 " samples, %" PRIu64 " lost", heading, recording->samples,
          recording->lost);
  if (recording->host[0]) {
    fputs(", on ", out);
    report_print_name(out, recording->host);
  }
  if (recording->start_ns) {
    print_time(out, ", from", recording->start_ns);
    print_time(out, " to", recording->end_ns);
  }
  fputc('\n', out);
}

static void print_header(const struct report *report) {
  const struct report_options *options = &report->options;
  if (options->title) {
    report_print_name(report->out, options->title);
    fputc('\n', report->out);
  }
  print_span(report->out, "", report->recording);
  if (options->baseline)
    print_span(report->out, "Baseline: ", options->baseline);
  if (options->task) {
    fputs("Stacks are those of the task ", report->out);
    print_last_name(report, options->task, 0);
  }
}

static void print_topdown(const struct report *report) {
  FILE *out = report->out;
  struct topdown topdown;
  topdown_judge(report->recording, report->options.baseline, &topdown);
  fputs(topdown.count ? "\nTop-down, in % of pipeline slots\n" : "\nTop-down: not measured\n", out);
  for (const struct topdown_row *row = topdown.rows; row < topdown.rows + topdown.count; row++) {
    fprintf(out, "%*s%-*s %5.1f%% ", 2 * row->level, "", 24 - 2 * row->level, row->name,
            row->percent);
    if (!isnan(row->baseline_percent))
      fprintf(out, "%+6.1f ", row->percent - row->baseline_percent);
    bool over = row->flagged && row->percent > row->threshold;
    print_bar(report, row->percent / 100, 2 * BAR_COLUMNS, over || row->level == 3);
    if (over)
      fprintf(out, " over %.0f%%", row->threshold);
    fputs(row->level == 3 ? " (of cycles)\n" : "\n", out);
  }
  if (topdown.reading[0])
    fprintf(out, "  %s\n", topdown.reading);
  if (!isnan(recording_ipc(report->recording)))
    fprintf(out, "  %.2f instructions a cycle\n", recording_ipc(report->recording));
}

static void print_statistics(const struct report *report, const struct distribution_kind *kind,
                             const char *indent, const char *label, size_t columns,
                             const struct histogram *histogram) {
  static const double quantiles[] = {0.5, 0.9, 0.99};
  fprintf(report->out, "  %s", indent);
  print_padded(report->out, label, columns - strlen(indent));
  fprintf(report->out, " %10" PRIu64, histogram->samples);
  for (size_t i = 0; i < ARRAY_LENGTH(quantiles); i++)
    fprintf(report->out, " %8s",
            latency_figure(kind, distribution_quantile(histogram, quantiles[i])).text);
  fprintf(report->out, " %8s\n", latency_figure(kind, (double)histogram->max).text);
}

/* A row for the whole, then for its baseline, its sockets and its cgroups. */
static void print_rows(const struct report *report, const struct distribution_kind *kind,
                       const struct latency *whole, size_t columns) {
  print_statistics(report, kind, "", whole->name, columns, whole->histogram);
  const struct recording *baseline = report->options.baseline;
  const struct histogram *before =
      baseline ? latencies_find(&baseline->latencies, whole->kind, whole->name, whole->scope)
               : NULL;
  if (before && before->weight)
    print_statistics(report, kind, "  ", "baseline", columns, before);
  struct latency part;
  for (size_t position = 0; distribution_next_scope(report->recording, whole, &position, &part);) {
    char label[PATH_MAX];
    scope_label(part.scope, label, sizeof label);
    if (part.scope.kind != SCOPE_CPU && part.histogram->samples != whole->histogram->samples)
      print_statistics(report, kind, "  ", label, columns, part.histogram);
  }
}

static void print_histogram(const struct report *report, const struct distribution_kind *kind,
                            const struct latency *latency) {
  struct bucket buckets[BUCKETS_MAX];
  size_t count = distribution_buckets(latency->histogram, false, buckets);
  uint64_t heaviest = 0;
  for (size_t i = 0; i < count; i++)
    heaviest = LARGER(heaviest, buckets[i].weight);
  fputs("\n  ", report->out);
  print_last_name(report, latency->name, 2);
  for (size_t i = 0; i < count; i++) {
    fprintf(report->out, "    <= %8s %5.1f%% ", latency_figure(kind, (double)buckets[i].bound).text,
            percent_of_whole(buckets[i].weight, latency->histogram->weight));
    print_bar(report, percent_of_whole(buckets[i].weight, heaviest) / 100, HISTOGRAM_BAR_COLUMNS,
              false);
    fputc('\n', report->out);
  }
}

static void print_load_bias(FILE *out, const struct recording *recording) {
  fputs("  Only slow loads are sampled", out);
  if (recording->memload_threshold_cycles)
    fprintf(out, ": those over %" PRIu64 " cycles", recording->memload_threshold_cycles);
  if (recording->memload_period)
    fprintf(out, ", one in %" PRIu64, recording->memload_period);
  fputs(".\n", out);
}

static int print_distributions(const struct report *report, const struct distribution_kind *kind) {
  CLEANUP_FREE struct latency *list = NULL;
  size_t total, columns = NAME_COLUMNS_MIN;
  if (distributions_list(report->recording, kind, report->options.task, &list, &total) < 0)
    return -ENOMEM;
  size_t count = kind->tasks ? SMALLER(total, report->options.top) : total;
  if (!count)
    return 0;
  for (size_t i = 0; i < count; i++)
    columns = LARGER(columns, name_columns(list[i].name));
  columns = SMALLER(columns, (size_t)LABEL_COLUMNS_MAX);
  fprintf(report->out, "\n%s%s\n", kind->title, kind->nanoseconds ? "" : ", in cycles");
  if (kind->kind == LATENCY_MEMLOAD)
    print_load_bias(report->out, report->recording);
  fprintf(report->out, "  %-*s %10s %8s %8s %8s %8s\n", (int)columns, kind->heading, "samples",
          "p50", "p90", "p99", "max");
  for (size_t i = 0; i < count; i++)
    print_rows(report, kind, &list[i], columns);
  if (count < total)
    fprintf(report->out, "  and %zu more\n", total - count);
  for (size_t i = 0; i < count && kind->kind != LATENCY_MEMLOAD_CACHE; i++)
    print_histogram(report, kind, &list[i]);
  return 0;
}

static void print_bar_name(const struct report *report, const struct bar *bar,
                           size_t process_columns, size_t used) {
  if (!bar->function) {
    print_last_name(report, bar->task ? bar->task : bar->process, used);
    return;
  }
  if (process_columns) {
    print_padded(report->out, bar->process, process_columns);
    used += process_columns + (size_t)fprintf(report->out, "  ");
  }
  if (bar->file) {
    const char *slash = strrchr(bar->file, '/');
    used += name_print_within(report->out, slash ? slash + 1 : bar->file, LABEL_COLUMNS_MAX);
    used += (size_t)fprintf(report->out, ":%" PRIu32 "  ", bar->line);
  }
  print_last_name(report, bar->function, used);
}

static double bar_length(const struct bar *bar, enum chart_kind kind) {
  return kind == CHART_CHANGES ? fabs(bar->percent - bar->baseline_percent) : bar->percent;
}

static const char *chart_title(const struct event_charts *charts, enum chart_kind kind) {
  static const char *const titles[CHART_COUNT] = {
      [CHART_CHANGES] = "Largest changes, by function (self)",
      [CHART_SELF] = "By function (self)",
      [CHART_TOTAL] = "By function (total, with callees)",
      [CHART_LINES] = "By source line",
      [CHART_PROCESSES] = "By process",
      [CHART_TASKS] = "By task",
  };
  bool waits = kind == CHART_SELF && charts->event->unit == PROFILE_CYCLES;
  return waits ? "Functions that wait longest for memory" : titles[kind];
}

static void print_chart(const struct report *report, const struct event_charts *charts,
                        enum chart_kind kind) {
  const struct chart *chart = &charts->charts[kind];
  const struct chart *processes = &charts->charts[CHART_PROCESSES];
  bool one_process = processes->count == 1 && processes->bars[0].percent >= 100;
  size_t process_columns = 0;
  for (size_t i = 0; i < chart->count && chart->bars[i].function; i++)
    if (!one_process || strcmp(chart->bars[i].process, processes->bars[0].process) != 0)
      process_columns = LARGER(process_columns, LARGER(name_columns(chart->bars[i].process), 3));
  fprintf(report->out, "\n  %s\n", chart_title(charts, kind));
  for (const struct bar *bar = chart->bars; bar < chart->bars + chart->count; bar++) {
    int used = fprintf(report->out, "  %6.1f%% ", bar->percent);
    if (!isnan(bar->baseline_percent))
      used += fprintf(report->out, "%+6.1f ", bar->percent - bar->baseline_percent);
    print_bar(report, bar_length(bar, kind) / bar_length(chart->bars, kind), BAR_COLUMNS, true);
    used += BAR_COLUMNS + fprintf(report->out, " %8" PRIu64 "  ", bar->amount.samples);
    print_bar_name(report, bar, SMALLER(process_columns, (size_t)PROCESS_COLUMNS_MAX),
                   (size_t)used);
  }
}

static void print_event_heading(const struct report *report, const struct event_charts *charts) {
  FILE *out = report->out;
  fputs("\nEvent ", out);
  report_print_name(out, charts->event->name);
  fprintf(out, ": %" PRIu64 " samples", charts->whole.samples);
  if (charts->event->unit == PROFILE_NANOSECONDS)
    fprintf(out, ", %s of CPU", duration((double)charts->whole.weight).text);
  else if (charts->event->unit == PROFILE_CYCLES)
    fputs(", weighed by load latency", out);
  else
    fprintf(out, " of %" PRIu64 " events", charts->whole.weight);
  if (charts->has_callers && charts->cut.samples)
    fprintf(out, "; %.1f%% with cut stacks",
            percent_of_whole(charts->cut.samples, charts->whole.samples));
  if (charts->folded.samples)
    fprintf(out, "; %.1f%% in stacks that did not fit",
            percent_of_whole(charts->folded.samples, charts->whole.samples));
  fputs(report->options.baseline && !charts->compared ? "; none in the baseline\n" : "\n", out);
}

static int print_event(const struct report *report, uint32_t event) {
  __attribute__((cleanup(event_charts_deinit))) struct event_charts charts;
  if (event_charts_init(&charts, report, event) < 0)
    return -ENOMEM;
  print_event_heading(report, &charts);
  for (enum chart_kind kind = 0; kind < CHART_COUNT; kind++)
    if (charts.charts[kind].count && (kind != CHART_TOTAL || charts.has_callers))
      print_chart(report, &charts, kind);
  return 0;
}

int text_write(const struct report *report) {
  print_header(report);
  print_topdown(report);
  int error = 0;
  for (size_t i = 0; !error && i < ARRAY_LENGTH(distribution_kinds); i++)
    error = print_distributions(report, &distribution_kinds[i]);
  if (!error && report->event >= 0)
    error = print_event(report, (uint32_t)report->event);
  for (uint32_t event = 0; !error && event < report->recording->profile.event_count; event++)
    if ((int)event != report->event && report_shows_event(report, event))
      error = print_event(report, event);
  return error;
}
