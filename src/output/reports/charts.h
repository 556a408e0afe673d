/* The bar charts of one event, which text, JSON and HTML all show. */
#pragma once

#include "output/reports/formats.h"
#include "output/reports/source_lines.h"

enum chart_kind {
  CHART_CHANGES, /* the functions whose own share moved most since the baseline */
  CHART_SELF,
  CHART_TOTAL,
  CHART_LINES,
  CHART_PROCESSES,
  CHART_TASKS,
  CHART_COUNT,
};

/* What does not apply to a chart is NULL. */
struct bar {
  const char *process, *function, *file, *task;
  uint32_t line;
  struct amount amount;
  double percent;
  double baseline_percent; /* NAN when there is nothing to compare with */
};

/* The longest bars first. */
struct chart {
  struct bar *bars;
  size_t count, capacity;
};

struct event_charts {
  const struct profile_event *event;
  struct amount whole;
  struct amount cut;    /* stacks without their outermost callers */
  struct amount folded; /* stacks that the profile could not hold */
  bool has_callers, compared;
  struct chart charts[CHART_COUNT];
  struct source_lines lines;
};

/* Its strings last as long as it and the recordings do. Release it even after a failure. */
int event_charts_init(struct event_charts *charts, const struct report *report, uint32_t event);
void event_charts_deinit(struct event_charts *charts);

/* 0 of nothing. */
double percent_of_whole(uint64_t part, uint64_t whole);
