/* The bar charts of one event, which text, JSON and HTML all show. */
#pragma once

#include "output/reports/formats.h"

#define TIMELINE_FUNCTIONS_MAX 8
#define MISSING_LINES_MAX 3

enum chart_kind {
  CHART_SERVICES, /* with a baseline, by how much they moved */
  CHART_CHANGES,  /* the functions whose own time moved most since the baseline */
  CHART_SELF,
  CHART_TOTAL,
  CHART_LINES,
  CHART_PROCESSES,
  CHART_THREADS,
  CHART_TASKS,
  CHART_COUNT,
};

/* How much of an event something has. Each figure is NAN when it is unknown. */
struct portion {
  double percent; /* of the whole's weight */
  double rate;    /* CPUs, or waiting threads; only for an event of time, over a known span */
};

/* What does not apply to a chart is NULL. */
struct bar {
  const char *service, *cgroup, *process, *thread, *function, *file, *task;
  const char *short_file; /* the end of `file`, which tells it from the chart's others */
  uint32_t line;
  uint32_t process_text, function_text; /* in the recording; none for a vanished function */
  struct amount amount;
  struct portion now, baseline;
  double length; /* what the chart is sorted by */
  bool goes_last;
};

/* The longest bars first, but for those that go last. */
struct chart {
  struct bar *bars;
  size_t count, capacity;
  size_t uncut_count; /* before --top */
  double longest;
};

struct timeline_row {
  const struct bar *bar; /* NULL for the whole */
  double rates[TIMELINE_COLUMNS_MAX];
};

/* A program or library with a notable share and no source lines. */
struct missing_lines {
  const char *file, *reason;
  double percent;
};

struct event_charts {
  const struct profile_event *event;
  struct amount whole;
  struct amount cut;   /* stacks without their outermost callers */
  struct amount other; /* stacks that the profile could not hold */
  double rate, baseline_rate;
  bool has_callers, compared;
  struct chart charts[CHART_COUNT];
  struct timeline_axis axis;
  struct timeline_row timeline[1 + TIMELINE_FUNCTIONS_MAX]; /* the whole comes first */
  size_t timeline_rows;
  struct missing_lines missing_lines[MISSING_LINES_MAX]; /* the largest first */
  size_t missing_lines_count;
  struct string_list names; /* those of the bars that no profile holds */
};

/* Its strings last as long as it and the recordings do. Release it even after a failure. */
int event_charts_init(struct event_charts *charts, const struct report *report, uint32_t event);
void event_charts_deinit(struct event_charts *charts);

/* 0 of nothing. */
double percent_of_whole(uint64_t part, uint64_t whole);
