#include "output/reports/text_charts.h"

#include "output/reports/charts.h"
#include "output/reports/names.h"
#include "output/reports/text_layout.h"
#include "profile/waiter.h"

#include <inttypes.h>
#include <math.h>

#define PROCESS_COLUMNS_MAX 16
#define RATE_COLUMNS 8

static const char *rate_unit(const struct event_charts *charts) {
  return profile_event_is_wait(charts->event) ? "threads waiting" : "CPUs";
}

static bool compares_rates(const struct event_charts *charts) {
  return !isnan(charts->rate - charts->baseline_rate);
}

/* A change that rounds to nothing has no sign. Returns the columns that it took. */
static int print_change(FILE *out, double change, int columns, int decimals) {
  if (isnan(change))
    return fprintf(out, "%*s", columns, "");
  if (fabs(change) < pow(10, -decimals) / 2)
    return fprintf(out, "%*.*f", columns, decimals, 0.0);
  return fprintf(out, "%+*.*f", columns, decimals, change);
}

/* 0 when the bars are all of the report's one process, which then need not be named. */
static size_t process_columns(const struct event_charts *charts, const struct chart *chart) {
  const struct chart *processes = &charts->charts[CHART_PROCESSES];
  bool one_process = processes->count == 1 && processes->bars[0].now.percent >= 100;
  size_t columns = 0;
  for (size_t i = 0; i < chart->count; i++) {
    const struct bar *bar = &chart->bars[i];
    if (!bar->function && !bar->thread)
      continue;
    if (!one_process || strcmp(bar->process, processes->bars[0].process) != 0)
      columns = LARGER(columns, LARGER(name_columns(bar->process), 3));
  }
  return SMALLER(columns, (size_t)PROCESS_COLUMNS_MAX);
}

static const char *last_name(const struct bar *bar) {
  const char *names[] = {bar->function, bar->thread, bar->task, bar->service};
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
    if (names[i])
      return names[i];
  return bar->process;
}

static void print_bar_name(const struct report *report, const struct bar *bar,
                           size_t process_columns, size_t used) {
  if (process_columns) {
    print_padded(report->out, bar->process, process_columns);
    used += process_columns + (size_t)fprintf(report->out, "  ");
  }
  if (bar->file) {
    used += name_print_within(report->out, bar->short_file, 2 * LABEL_COLUMNS_MAX);
    used += (size_t)fprintf(report->out, ":%" PRIu32 "  ", bar->line);
  }
  print_last_name(report, last_name(bar), used);
}

static const char *chart_title(const struct event_charts *charts, enum chart_kind kind) {
  static const char *const titles[CHART_COUNT] = {
      [CHART_SERVICES] = "By service",     [CHART_CHANGES] = "Largest changes, by function (self)",
      [CHART_SELF] = "By function (self)", [CHART_TOTAL] = "By function (total, with callees)",
      [CHART_LINES] = "By source line",    [CHART_PROCESSES] = "By process",
      [CHART_THREADS] = "By thread",       [CHART_TASKS] = "By task",
  };
  bool waits = kind == CHART_SELF && charts->event->unit == PROFILE_CYCLES;
  return waits ? "Functions that wait longest for memory" : titles[kind];
}

static void print_column_names(FILE *out, const struct event_charts *charts) {
  fputs("  ", out);
  if (compares_rates(charts))
    fprintf(out, "%*s", RATE_COLUMNS, "change");
  if (!isnan(charts->rate))
    fprintf(out, "%*s", RATE_COLUMNS, profile_event_is_wait(charts->event) ? "threads" : "CPUs");
  fputs("  share", out);
  if (charts->compared && !compares_rates(charts))
    fputs(" points", out);
  fprintf(out, " %*s  samples\n", BAR_COLUMNS, "");
}

/* Returns the columns that they took. */
static int print_figures(FILE *out, const struct event_charts *charts, const struct bar *bar) {
  int used = fprintf(out, "  ");
  if (compares_rates(charts))
    used += print_change(out, bar->now.rate - bar->baseline.rate, RATE_COLUMNS, 3);
  if (!isnan(charts->rate))
    used += fprintf(out, "%*.3f", RATE_COLUMNS, bar->now.rate);
  used += fprintf(out, "%6.1f%%", bar->now.percent);
  if (charts->compared && !compares_rates(charts))
    used += print_change(out, bar->now.percent - bar->baseline.percent, 7, 1);
  return used + fprintf(out, " ");
}

static void print_chart(const struct report *report, const struct event_charts *charts,
                        enum chart_kind kind) {
  const struct chart *chart = &charts->charts[kind];
  size_t columns = process_columns(charts, chart);
  fprintf(report->out, "\n  %s\n", chart_title(charts, kind));
  print_column_names(report->out, charts);
  for (const struct bar *bar = chart->bars; bar < chart->bars + chart->count; bar++) {
    int used = print_figures(report->out, charts, bar);
    print_bar(report, bar->length / chart->longest, BAR_COLUMNS, true);
    used += BAR_COLUMNS + fprintf(report->out, " %8" PRIu64 "  ", bar->amount.samples);
    print_bar_name(report, bar, columns, (size_t)used);
  }
}

static bool is_worth_showing(const struct event_charts *charts, enum chart_kind kind) {
  size_t count = charts->charts[kind].uncut_count;
  if (kind == CHART_SERVICES || kind == CHART_THREADS)
    return count > 1;
  return count && (kind != CHART_TOTAL || charts->has_callers);
}

/* A blank is a time that was not measured, and the lowest mark is zero alone. */
static const char *level_mark(const struct report *report, double rate, double peak) {
  static const char *const blocks[] = {"_", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  static const char *const digits[] = {"_", "1", "2", "3", "4", "5", "6", "7", "8"};
  if (isnan(rate))
    return " ";
  long level = rate > 0 ? LARGER(lround(8 * rate / peak), 1) : 0;
  return report->options.unicode ? blocks[level] : digits[level];
}

static void print_timeline(const struct report *report, const struct event_charts *charts) {
  FILE *out = report->out;
  size_t columns = process_columns(charts, &charts->charts[CHART_SELF]);
  fprintf(out, "\n  Over time, in %s: %s a column,", rate_unit(charts),
          duration_figure((double)charts->axis.step_ns).text);
  print_time(out, " from", charts->axis.start_ns);
  fprintf(out, "\n  %*s\n", RATE_COLUMNS, "peak");
  for (size_t i = 0; i < charts->timeline_rows; i++) {
    const struct timeline_row *row = &charts->timeline[i];
    double peak = 0;
    for (size_t column = 0; column < charts->axis.columns; column++)
      peak = fmax(peak, row->rates[column]);
    size_t used = (size_t)fprintf(out, "  %*.3f ", RATE_COLUMNS, peak);
    for (size_t column = 0; column < charts->axis.columns; column++)
      fputs(level_mark(report, row->rates[column], peak), out);
    used += charts->axis.columns + (size_t)fprintf(out, "  ");
    if (row->bar)
      print_bar_name(report, row->bar, columns, used);
    else
      fputs("all\n", out);
  }
}

static void print_event_heading(const struct report *report, const struct event_charts *charts) {
  FILE *out = report->out;
  fputs("\nEvent ", out);
  report_print_name(out, charts->event->name);
  fprintf(out, ": %" PRIu64 " sample%s", charts->whole.samples,
          plural_ending(charts->whole.samples));
  if (charts->event->unit == PROFILE_NANOSECONDS)
    fprintf(out, ", %s of %s", duration_figure((double)charts->whole.weight).text,
            profile_event_is_wait(charts->event) ? "waiting" : "CPU");
  else if (charts->event->unit == PROFILE_CYCLES)
    fputs(", weighed by load latency", out);
  else
    fprintf(out, " of %" PRIu64 " event%s", charts->whole.weight,
            plural_ending(charts->whole.weight));
  if (charts->has_callers && charts->cut.samples)
    fprintf(out, "; %.1f%% with cut stacks",
            percent_of_whole(charts->cut.samples, charts->whole.samples));
  if (charts->other.samples)
    fprintf(out, "; %.1f%% in stacks that did not fit",
            percent_of_whole(charts->other.samples, charts->whole.samples));
  fputs(report->options.baseline && !charts->compared ? "; none in the baseline\n" : "\n", out);
  if (compares_rates(charts)) {
    fputs("  ", out);
    print_change(out, charts->rate - charts->baseline_rate, 0, 3);
    fprintf(out, " %s, from %.3f to %.3f\n", rate_unit(charts), charts->baseline_rate,
            charts->rate);
  } else if (!isnan(charts->rate)) {
    fprintf(out, "  %.3f %s on average\n", charts->rate, rate_unit(charts));
  }
}

static void print_missing_lines(FILE *out, const struct event_charts *charts) {
  for (size_t i = 0; i < charts->missing_lines_count; i++) {
    const struct missing_lines *missing = &charts->missing_lines[i];
    fprintf(out, "%s  No lines for %.1f%% in ", i ? "" : "\n", missing->percent);
    report_print_name(out, missing->file);
    fprintf(out, ": %s.\n", missing->reason);
  }
}

static int print_event(const struct report *report, uint32_t event) {
  __attribute__((cleanup(event_charts_deinit))) struct event_charts charts;
  if (event_charts_init(&charts, report, event) < 0)
    return -ENOMEM;
  print_event_heading(report, &charts);
  for (enum chart_kind kind = 0; kind < CHART_COUNT; kind++) {
    if (kind == CHART_SELF && charts.timeline_rows)
      print_timeline(report, &charts);
    if (is_worth_showing(&charts, kind))
      print_chart(report, &charts, kind);
    if (kind == CHART_LINES)
      print_missing_lines(report->out, &charts);
  }
  return 0;
}

int text_print_events(const struct report *report) {
  int error = report->event >= 0 ? print_event(report, (uint32_t)report->event) : 0;
  for (uint32_t event = 0; !error && event < report->recording->profile.event_count; event++)
    if ((int)event != report->event && report_shows_event(report, event))
      error = print_event(report, event);
  return error;
}
