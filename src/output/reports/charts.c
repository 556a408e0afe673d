#include "output/reports/charts.h"

#include "output/reports/event_sums.h"
#include "output/reports/services.h"
#include "output/reports/short_paths.h"
#include "profile/waiter.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* A smaller move would print as zero. */
#define POINTS_CHANGE_MIN 0.05
#define RATE_CHANGE_MIN 0.0005
#define MISSING_LINES_PERCENT_MIN 5

static const struct portion unknown_portion = {NAN, NAN};

struct line_key {
  uint32_t process, function;
  const char *file; /* equal ones are the same string */
  uint64_t line;
};

struct missing_key {
  const char *file, *reason;
};

double percent_of_whole(uint64_t part, uint64_t whole) {
  return whole ? 100 * (double)part / (double)whole : 0;
}

static struct portion portion_of(const struct event_sums *sums, uint64_t weight) {
  struct portion portion = unknown_portion;
  if (sums->whole.weight)
    portion.percent = percent_of_whole(weight, sums->whole.weight);
  if (sums->measured_ns)
    portion.rate = (double)weight / (double)sums->measured_ns;
  return portion;
}

/* `before` is NULL where the baseline cannot tell. */
static void measure_bar(struct bar *bar, const struct event_sums *now, struct amount amount,
                        const struct event_sums *before, uint64_t weight_before) {
  bar->amount = amount;
  bar->now = portion_of(now, amount.weight);
  bar->now.percent = percent_of_whole(amount.weight, now->whole.weight);
  bar->baseline = before ? portion_of(before, weight_before) : unknown_portion;
  bar->length = bar->now.percent;
}

static int append_bar(struct chart *chart, struct bar bar) {
  if (array_reserve(&chart->bars, &chart->capacity, chart->count + 1, sizeof bar) < 0)
    return -ENOMEM;
  chart->bars[chart->count++] = bar;
  return 0;
}

static int add_bar(struct chart *chart, struct bar bar) {
  return bar.amount.samples ? append_bar(chart, bar) : 0;
}

/* Shares move whenever anything else does, so they serve only where rates are unknown. Returns
 * whether the change is large enough to show. */
static bool lengthen_by_change(const struct event_charts *charts, struct bar *bar) {
  /* A thread that starts to wait for a lock stops waiting for work. The rise is the news. */
  bar->goes_last = profile_event_is_wait(charts->event) && bar->now.rate < bar->baseline.rate;
  bar->length = fabs(bar->now.rate - bar->baseline.rate);
  if (!isnan(bar->length))
    return bar->length >= RATE_CHANGE_MIN;
  bar->length = fabs(bar->now.percent - bar->baseline.percent);
  return bar->length >= POINTS_CHANGE_MIN;
}

static int add_change(struct event_charts *charts, struct bar bar) {
  return lengthen_by_change(charts, &bar) ? append_bar(&charts->charts[CHART_CHANGES], bar) : 0;
}

static bool translate_text(const struct event_sums *from, uint32_t id, const struct event_sums *to,
                           uint32_t *ret) {
  const char *text = profile_text(from->profile, id);
  return intern_find(&to->profile->texts, text, strlen(text), ret);
}

/* The function of the same names on the other side, or NULL. */
static const struct ranked_function *counterpart(const struct event_sums *from,
                                                 const struct ranked_function *function,
                                                 const struct event_sums *to) {
  uint32_t process, name;
  bool named = to->profile && translate_text(from, function->process, to, &process) &&
               translate_text(from, function->function, to, &name);
  return named ? event_sums_function(to, process, name) : NULL;
}

static struct bar function_bar(const struct event_sums *sums, uint32_t process, uint32_t function) {
  return (struct bar){.process = process_name(sums->profile, process),
                      .function = profile_text(sums->profile, function)};
}

static bool passes_through(const struct event_sums *sums, const struct ranked_function *function) {
  const struct ranked_function *callee =
      event_sums_function(sums, function->process, function->callees.callee);
  return callee && callee_vote_passes_through(function->callees, function->total.weight,
                                              callee->total.weight);
}

static int chart_function(struct event_charts *charts, const struct event_sums *now,
                          const struct event_sums *before, const struct ranked_function *function) {
  const struct ranked_function *earlier = counterpart(now, function, before);
  struct bar bar = function_bar(now, function->process, function->function);
  bar.process_text = function->process;
  bar.function_text = function->function;
  measure_bar(&bar, now, function->self, before, earlier ? earlier->self.weight : 0);
  if (add_bar(&charts->charts[CHART_SELF], bar) < 0 || add_change(charts, bar) < 0)
    return -ENOMEM;
  if (passes_through(now, function))
    return 0;
  measure_bar(&bar, now, function->total, before, earlier ? earlier->total.weight : 0);
  return add_bar(&charts->charts[CHART_TOTAL], bar);
}

static int chart_functions(struct event_charts *charts, const struct event_sums *now,
                           const struct event_sums *before) {
  int error = 0;
  for (uint32_t id = 0; !error && id < now->functions.count; id++)
    error = chart_function(charts, now, before, intern_value(&now->functions, id));
  for (uint32_t id = 0; !error && id < before->functions.count; id++) {
    const struct ranked_function *earlier = intern_value(&before->functions, id);
    if (counterpart(before, earlier, now))
      continue;
    struct bar gone = function_bar(before, earlier->process, earlier->function);
    measure_bar(&gone, now, (struct amount){0}, before, earlier->self.weight);
    error = add_change(charts, gone);
  }
  return error;
}

/* NULL for want of memory. */
static const char *keep_name(struct event_charts *charts, const char *name) {
  struct string_list *names = &charts->names;
  return string_list_add(names, name) < 0 ? NULL : names->items[names->count - 1];
}

static bool name_group(struct event_charts *charts, enum grouping grouping, const char *key,
                       struct bar *bar) {
  const char *name = keep_name(charts, key);
  if (grouping == BY_SERVICE) {
    char service[SERVICE_NAME_SIZE];
    service_name(key, service);
    bar->cgroup = name;
    bar->service = keep_name(charts, service);
    return name && bar->service;
  }
  if (grouping == BY_THREAD) {
    bar->process = name;
    bar->thread = keep_name(charts, strchr(key, '\0') + 1);
    return name && bar->thread;
  }
  if (grouping == BY_TASK)
    bar->task = name;
  else
    bar->process = name;
  return name != NULL;
}

static struct amount group_amount(const struct intern *groups, const char *key, size_t size) {
  uint32_t id;
  if (!groups->count || !intern_find(groups, key, size, &id))
    return (struct amount){0};
  return *(const struct amount *)intern_value(groups, id);
}

static int chart_group(struct event_charts *charts, enum grouping grouping, const char *key,
                       size_t size, const struct event_sums *now, const struct event_sums *before) {
  static const enum chart_kind kinds[GROUPING_COUNT] = {[BY_SERVICE] = CHART_SERVICES,
                                                        [BY_PROCESS] = CHART_PROCESSES,
                                                        [BY_THREAD] = CHART_THREADS,
                                                        [BY_TASK] = CHART_TASKS};
  struct bar bar = {0};
  if (!name_group(charts, grouping, key, &bar))
    return -ENOMEM;
  /* Older snapshots and perf.data files have no cgroups, which is not the same as idle services. */
  bool unlabelled = grouping != BY_TASK && before->held.samples && !before->groups[grouping].count;
  measure_bar(&bar, now, group_amount(&now->groups[grouping], key, size),
              unlabelled ? NULL : before,
              group_amount(&before->groups[grouping], key, size).weight);
  if (grouping == BY_SERVICE && charts->compared && !unlabelled)
    lengthen_by_change(charts, &bar);
  return append_bar(&charts->charts[kinds[grouping]], bar);
}

static int chart_groups(struct event_charts *charts, const struct event_sums *now,
                        const struct event_sums *before) {
  int error = 0;
  size_t size;
  for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++) {
    for (uint32_t id = 0; !error && id < now->groups[grouping].count; id++) {
      const char *key = intern_key(&now->groups[grouping], id, &size);
      error = chart_group(charts, grouping, key, size, now, before);
    }
  }
  const struct intern *services = &now->groups[BY_SERVICE];
  bool unlabelled = now->held.samples && !services->count;
  for (uint32_t id = 0; !error && !unlabelled && id < before->groups[BY_SERVICE].count; id++) {
    const char *key = intern_key(&before->groups[BY_SERVICE], id, &size);
    uint32_t found;
    if (!intern_find(services, key, size, &found))
      error = chart_group(charts, BY_SERVICE, key, size, now, before);
  }
  return error;
}

static int find_leaf_lines(struct source_lines *lines, const struct event_sums *now) {
  const struct profile *profile = now->profile;
  CLEANUP_FREE bool *leaves = calloc(profile->frames.count + 1, sizeof *leaves);
  if (!leaves)
    return -ENOMEM;
  for (uint32_t id = 0; id < profile_leaf_count(profile); id++) {
    struct profile_stack stack = profile_leaf_at(profile, id);
    if (labels_match(profile, &stack.labels, &now->filter))
      leaves[stack.frames[0]] = true;
  }
  return source_lines_look_up(lines, profile, 0, leaves);
}

static int count_leaf(const struct source_lines *lines, const struct profile *profile,
                      const struct profile_stack *leaf, struct intern *by_line,
                      struct intern *missing) {
  struct profile_frame frame = profile_frame_at(profile, leaf->frames[0]);
  struct source_frame place = source_lines_place(lines, profile, leaf->frames[0]);
  if (place.line) {
    struct line_key key = {leaf->labels.process, frame.function, place.file, place.line};
    return amount_count_under(by_line, &key, sizeof key, leaf);
  }
  struct missing_key key = {profile_text(profile, frame.file),
                            source_lines_why_not(lines, profile, leaf->frames[0])};
  return key.reason ? amount_count_under(missing, &key, sizeof key, leaf) : 0;
}

static void note_missing_lines(struct event_charts *charts, struct missing_lines noted) {
  if (noted.percent < MISSING_LINES_PERCENT_MIN)
    return;
  size_t at = charts->missing_lines_count;
  for (; at && charts->missing_lines[at - 1].percent < noted.percent; at--)
    if (at < MISSING_LINES_MAX)
      charts->missing_lines[at] = charts->missing_lines[at - 1];
  if (at < MISSING_LINES_MAX)
    charts->missing_lines[at] = noted;
  charts->missing_lines_count = SMALLER(charts->missing_lines_count + 1, (size_t)MISSING_LINES_MAX);
}

static int chart_lines(struct event_charts *charts, const struct event_sums *now,
                       struct source_lines *lines) {
  const struct profile *profile = now->profile;
  __attribute__((cleanup(intern_deinit))) struct intern by_line, missing;
  intern_init(&by_line, sizeof(struct amount), SIZE_MAX);
  intern_init(&missing, sizeof(struct amount), SIZE_MAX);
  int error = find_leaf_lines(lines, now);
  for (uint32_t id = 0; !error && id < profile_leaf_count(profile); id++) {
    struct profile_stack leaf = profile_leaf_at(profile, id);
    if (labels_match(profile, &leaf.labels, &now->filter))
      error = count_leaf(lines, profile, &leaf, &by_line, &missing);
  }
  for (uint32_t id = 0; !error && id < by_line.count; id++) {
    const struct line_key *key = intern_key(&by_line, id, NULL);
    struct bar bar = function_bar(now, key->process, key->function);
    bar.file = key->file;
    bar.line = (uint32_t)key->line;
    measure_bar(&bar, now, *(struct amount *)intern_value(&by_line, id), NULL, 0);
    error = add_bar(&charts->charts[CHART_LINES], bar);
  }
  for (uint32_t id = 0; id < missing.count; id++) {
    const struct missing_key *key = intern_key(&missing, id, NULL);
    const struct amount *amount = intern_value(&missing, id);
    const char *reason = keep_name(charts, key->reason);
    if (!reason)
      return -ENOMEM;
    note_missing_lines(charts,
                       (struct missing_lines){key->file, reason,
                                              percent_of_whole(amount->weight, now->whole.weight)});
  }
  return error;
}

static int compare_bars(const void *left, const void *right) {
  const struct bar *a = left, *b = right;
  if (a->goes_last != b->goes_last)
    return a->goes_last ? 1 : -1;
  if (a->length != b->length)
    return a->length > b->length ? -1 : 1;
  if (a->amount.weight != b->amount.weight)
    return a->amount.weight > b->amount.weight ? -1 : 1;
  const char *a_names[] = {a->cgroup, a->process, a->thread, a->function, a->task};
  const char *b_names[] = {b->cgroup, b->process, b->thread, b->function, b->task};
  for (size_t i = 0; i < ARRAY_LENGTH(a_names); i++) {
    int order = a_names[i] && b_names[i] ? strcmp(a_names[i], b_names[i]) : 0;
    if (order)
      return order;
  }
  return (a->line > b->line) - (a->line < b->line);
}

static void keep_longest(struct event_charts *charts, size_t top) {
  for (enum chart_kind kind = 0; kind < CHART_COUNT; kind++) {
    struct chart *chart = &charts->charts[kind];
    if (chart->count)
      qsort(chart->bars, chart->count, sizeof *chart->bars, compare_bars);
    chart->uncut_count = chart->count;
    chart->count = SMALLER(chart->count, top);
    for (size_t i = 0; i < chart->count; i++)
      chart->longest = fmax(chart->longest, chart->bars[i].length);
  }
}

/* With a baseline, the question is when the functions that changed did so. */
static int plot_timeline(struct event_charts *charts, const struct timeline *timeline,
                         uint32_t event) {
  if (charts->event->unit != PROFILE_NANOSECONDS)
    return 0;
  int error = timeline_find_axis(timeline, &charts->axis);
  if (error < 0 || !charts->axis.columns)
    return error;
  timeline_plot(timeline, charts->axis, (struct timeline_series){.event = event},
                charts->timeline[0].rates);
  charts->timeline_rows = 1;
  const struct chart *chart = &charts->charts[CHART_CHANGES];
  if (!chart->count)
    chart = &charts->charts[CHART_SELF];
  for (size_t i = 0; i < chart->count && charts->timeline_rows <= TIMELINE_FUNCTIONS_MAX; i++) {
    const struct bar *bar = &chart->bars[i];
    if (!bar->amount.samples)
      continue;
    struct timeline_row *row = &charts->timeline[charts->timeline_rows++];
    row->bar = bar;
    timeline_plot(timeline, charts->axis,
                  (struct timeline_series){event, bar->process_text, bar->function_text},
                  row->rates);
  }
  return 0;
}

int event_charts_init(struct event_charts *charts, const struct report *report, uint32_t event) {
  *charts = (struct event_charts){.event = &report->recording->profile.events[event]};
  __attribute__((cleanup(event_sums_deinit))) struct event_sums now = {0}, before = {0};
  int earlier = report_baseline_event(report, event);
  if (event_sums_init(&now, report, SIDE_NOW, event) < 0 ||
      (earlier >= 0 && event_sums_init(&before, report, SIDE_BASELINE, (uint32_t)earlier) < 0))
    return -ENOMEM;
  charts->whole = now.whole;
  charts->cut = now.cut;
  charts->other = amount_less(now.whole, now.held);
  charts->has_callers = now.has_callers;
  charts->rate = portion_of(&now, now.whole.weight).rate;
  charts->baseline_rate = portion_of(&before, before.whole.weight).rate;
  charts->compared = before.whole.weight || (now.measured_ns && before.measured_ns);
  if (chart_functions(charts, &now, &before) < 0 ||
      chart_lines(charts, &now, report->options.lines) < 0 ||
      chart_groups(charts, &now, &before) < 0)
    return -ENOMEM;
  keep_longest(charts, report->options.top);
  short_paths_set(&charts->charts[CHART_LINES]);
  return plot_timeline(charts, report->options.timeline, event);
}

void event_charts_deinit(struct event_charts *charts) {
  for (enum chart_kind kind = 0; kind < CHART_COUNT; kind++)
    free(charts->charts[kind].bars);
  string_list_deinit(&charts->names);
  *charts = (struct event_charts){0};
}
