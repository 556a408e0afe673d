#include "output/reports/charts.h"
#include "output/reports/distributions.h"
#include "output/reports/names.h"
#include "output/reports/text_charts.h"
#include "output/reports/text_layout.h"
#include "output/reports/topdown.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#define HISTOGRAM_BAR_COLUMNS 40
#define MEASURED_THROUGHOUT_PERCENT 90

static struct figure latency_figure(const struct distribution_kind *kind, double value) {
  struct figure figure;
  snprintf(figure.text, sizeof figure.text, "%.0f", round(value));
  return kind->nanoseconds ? duration_figure(value) : figure;
}

static void print_span(FILE *out, const char *heading, const struct recording *recording) {
  fprintf(out, "%s%" PRIu64 " sample%s, %" PRIu64 " lost", heading, recording->samples,
          plural_ending(recording->samples), recording->lost);
  if (recording->host[0]) {
    fputs(", on ", out);
    report_print_name(out, recording->host);
  }
  if (recording->start_ns) {
    print_time(out, ", from", recording->start_ns);
    print_time(out, " to", recording->end_ns);
  }
  fputc('\n', out);
  if (recording->max_slowdown > 1)
    fprintf(
        out,
        "  MaxCpuPercent slowed sampling up to %.4g times: weights stay true, but are noisier.\n",
        recording->max_slowdown);
}

static void print_selection(FILE *out, const struct selection *selection) {
  const char *joint = "Stacks are those of";
  for (enum label_kind kind = 0; kind < LABEL_KINDS; kind++) {
    const struct string_list *globs = &selection->globs[kind];
    if (!globs->count)
      continue;
    fprintf(out, "%s %s", joint, label_kind_name(kind));
    for (size_t i = 0; i < globs->count; i++) {
      fputs(i ? " or " : " ", out);
      report_print_name(out, globs->items[i]);
    }
    joint = " and";
  }
  fputs("; top-down and latencies are of the whole target\n", out);
}

static void print_header(const struct report *report) {
  const struct report_options *options = &report->options;
  if (options->title) {
    report_print_name(report->out, options->title);
    fputc('\n', report->out);
  }
  if (options->command_failure) {
    report_print_name(report->out, options->command_failure);
    fputc('\n', report->out);
  }
  print_span(report->out, "", report->recording);
  if (options->baseline)
    print_span(report->out, "Baseline: ", options->baseline);
  if (options->task) {
    fputs("Stacks are those of the task ", report->out);
    print_last_name(report, options->task, 0);
  }
  if (selection_narrows(&options->selection))
    print_selection(report->out, &options->selection);
}

/* Of the names with their indentation. */
static int topdown_columns(const struct topdown *topdown) {
  int columns = 24;
  for (const struct topdown_row *row = topdown->rows; row < topdown->rows + topdown->count; row++)
    columns = LARGER(columns, 2 * row->level + (int)strlen(row->name));
  return columns;
}

static void print_topdown(const struct report *report) {
  FILE *out = report->out;
  struct topdown topdown;
  topdown_judge(report->recording, report->options.baseline, &topdown);
  fputs(topdown.count ? "\nTop-down, in % of pipeline slots\n" : "\nTop-down: not measured\n", out);
  if (!topdown.count) {
    fputs("  ", out);
    report_print_name(out, report_no_topdown_reason(report));
    fputc('\n', out);
  }
  int columns = topdown_columns(&topdown);
  for (const struct topdown_row *row = topdown.rows; row < topdown.rows + topdown.count; row++) {
    fprintf(out, "%*s%-*s %5.1f%% ", 2 * row->level, "", columns - 2 * row->level, row->name,
            row->percent);
    if (!isnan(row->baseline_percent))
      fprintf(out, "%+6.1f ", row->percent - row->baseline_percent);
    bool over = row->flagged && row->percent > row->threshold;
    bool in_part = row->level > 1 && row->measured_percent < MEASURED_THROUGHOUT_PERCENT;
    print_bar(report, row->percent / 100, 2 * BAR_COLUMNS, over || in_part || row->level == 3);
    if (over)
      fprintf(out, " over %.0f%%", row->threshold);
    if (row->level == 3)
      fputs(" (of cycles)", out);
    if (in_part)
      fprintf(out, " in %.2g%% of the work", row->measured_percent);
    fputc('\n', out);
  }
  if (topdown.reading[0])
    fprintf(out, "  %s\n", topdown.reading);
  if (topdown.advice[0])
    fprintf(out, "  %s\n", topdown.advice);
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
  if (distribution_meaning(latency))
    fprintf(report->out, "%s (%s)\n", latency->name, distribution_meaning(latency));
  else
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

static int print_measurements(const struct report *report) {
  print_topdown(report);
  int error = 0;
  for (size_t i = 0; !error && i < ARRAY_LENGTH(distribution_kinds); i++)
    error = print_distributions(report, &distribution_kinds[i]);
  return error;
}

/* A comparison or a selection is about code, so that comes first. */
int text_write(const struct report *report) {
  print_header(report);
  bool code_first = report->options.baseline || selection_narrows(&report->options.selection);
  int error = code_first ? text_print_events(report) : print_measurements(report);
  if (error < 0)
    return error;
  return code_first ? print_measurements(report) : text_print_events(report);
}
