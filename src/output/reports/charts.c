#include "output/reports/charts.h"

#include "base/array.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* A smaller move, in points, would print as 0.0. */
#define CHANGE_MIN 0.05

/* The recording or the baseline. */
struct side {
  const struct profile *profile;
  uint32_t event;
  struct amount whole, held, cut;
  bool has_callers;
  struct intern functions;        /* from (process, function) to a ranked_function */
  struct intern processes, tasks; /* from a text to its amount */
};

struct line_key {
  uint32_t process, function;
  struct source_line source;
};

double percent_of_whole(uint64_t part, uint64_t whole) {
  return whole ? 100 * (double)part / (double)whole : 0;
}

static int count_under(struct intern *sums, const void *key, size_t size,
                       const struct profile_stack *stack) {
  uint32_t id;
  if (intern_add(sums, key, size, &id) < 0)
    return -ENOMEM;
  amount_add(intern_value(sums, id), (struct amount){stack->samples, stack->weight});
  return 0;
}

static int count_text(struct intern *sums, const char *text, const struct profile_stack *stack) {
  return count_under(sums, text, strlen(text), stack);
}

static int count_function(struct side *side, const struct ranked_function *part) {
  uint32_t key[] = {part->process, part->function}, id;
  if (intern_add(&side->functions, key, sizeof key, &id) < 0)
    return -ENOMEM;
  struct ranked_function *function = intern_value(&side->functions, id);
  function->process = part->process;
  function->function = part->function;
  amount_add(&function->self, part->self);
  amount_add(&function->total, part->total);
  return 0;
}

static int count_functions(struct side *side, const struct report *report) {
  __attribute__((cleanup(ranking_deinit))) struct ranking ranking;
  struct ranking_filter filter = {.event = side->event, .task = report->options.task};
  int error = ranking_init(&ranking, side->profile, &filter);
  side->whole = ranking.whole;
  for (size_t i = 0; !error && i < ranking.function_count; i++)
    error = count_function(side, &ranking.functions[i]);
  for (uint32_t id = 0; !error && id < side->profile->callers.count; id++) {
    struct profile_caller caller = profile_caller_at(side->profile, id);
    if (!labels_match(side->profile, &caller.labels, side->event, report->options.task))
      continue;
    side->has_callers = true;
    error =
        count_function(side, &(struct ranked_function){.process = caller.labels.process,
                                                       .function = caller.function,
                                                       .total = {caller.samples, caller.weight}});
  }
  return error;
}

static int count_labels(struct side *side, const struct profile_stack *stack) {
  struct amount amount = {stack->samples, stack->weight};
  amount_add(&side->held, amount);
  if (stack->labels.cut)
    amount_add(&side->cut, amount);
  side->has_callers |= stack->depth > 1;
  int error =
      count_text(&side->processes, process_name(side->profile, stack->labels.process), stack);
  if (!error && stack->labels.task != PROFILE_NO_TEXT)
    error = count_text(&side->tasks, profile_text(side->profile, stack->labels.task), stack);
  return error;
}

static int side_init(struct side *side, const struct report *report, const struct profile *profile,
                     uint32_t event) {
  *side = (struct side){.profile = profile, .event = event};
  intern_init(&side->functions, sizeof(struct ranked_function), SIZE_MAX);
  intern_init(&side->processes, sizeof(struct amount), SIZE_MAX);
  intern_init(&side->tasks, sizeof(struct amount), SIZE_MAX);
  int error = count_functions(side, report);
  for (uint32_t id = 0; !error && id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (labels_match(profile, &stack.labels, event, report->options.task))
      error = count_labels(side, &stack);
  }
  return error;
}

static void side_deinit(struct side *side) {
  intern_deinit(&side->functions);
  intern_deinit(&side->processes);
  intern_deinit(&side->tasks);
}

static double side_percent(const struct side *side, uint64_t weight) {
  return side->whole.weight ? percent_of_whole(weight, side->whole.weight) : NAN;
}

static bool translate_text(const struct side *from, uint32_t id, const struct side *to,
                           uint32_t *ret) {
  const char *text = profile_text(from->profile, id);
  return intern_find(&to->profile->texts, text, strlen(text), ret);
}

/* The function of the same names on the other side, or NULL. */
static const struct ranked_function *counterpart(const struct side *from,
                                                 const struct ranked_function *function,
                                                 const struct side *to) {
  uint32_t key[2], place;
  bool found = to->profile && translate_text(from, function->process, to, &key[0]) &&
               translate_text(from, function->function, to, &key[1]) &&
               intern_find(&to->functions, key, sizeof key, &place);
  return found ? intern_value(&to->functions, place) : NULL;
}

static int add_bar(struct event_charts *charts, enum chart_kind kind, struct bar bar) {
  struct chart *chart = &charts->charts[kind];
  bar.percent = percent_of_whole(bar.amount.weight, charts->whole.weight);
  if (kind == CHART_CHANGES ? !(fabs(bar.percent - bar.baseline_percent) >= CHANGE_MIN)
                            : !bar.amount.samples)
    return 0;
  if (array_reserve(&chart->bars, &chart->capacity, chart->count + 1, sizeof bar) < 0)
    return -ENOMEM;
  chart->bars[chart->count++] = bar;
  return 0;
}

static struct bar function_bar(const struct side *side, uint32_t process, uint32_t function) {
  return (struct bar){.process = process_name(side->profile, process),
                      .function = profile_text(side->profile, function),
                      .baseline_percent = NAN};
}

static int chart_functions(struct event_charts *charts, const struct side *now,
                           const struct side *before) {
  for (uint32_t id = 0; id < now->functions.count; id++) {
    const struct ranked_function *function = intern_value(&now->functions, id);
    const struct ranked_function *earlier = counterpart(now, function, before);
    struct bar self = function_bar(now, function->process, function->function), total = self;
    self.amount = function->self;
    self.baseline_percent = side_percent(before, earlier ? earlier->self.weight : 0);
    total.amount = function->total;
    total.baseline_percent = side_percent(before, earlier ? earlier->total.weight : 0);
    if (add_bar(charts, CHART_SELF, self) < 0 || add_bar(charts, CHART_CHANGES, self) < 0 ||
        add_bar(charts, CHART_TOTAL, total) < 0)
      return -ENOMEM;
  }
  for (uint32_t id = 0; id < before->functions.count; id++) {
    const struct ranked_function *earlier = intern_value(&before->functions, id);
    struct bar gone = function_bar(before, earlier->process, earlier->function);
    gone.baseline_percent = side_percent(before, earlier->self.weight);
    if (!counterpart(before, earlier, now) && add_bar(charts, CHART_CHANGES, gone) < 0)
      return -ENOMEM;
  }
  return 0;
}

static int chart_labels(struct event_charts *charts, enum chart_kind kind, const struct side *now,
                        const struct side *before) {
  const struct intern *sums = kind == CHART_TASKS ? &now->tasks : &now->processes;
  const struct intern *earlier = kind == CHART_TASKS ? &before->tasks : &before->processes;
  for (uint32_t id = 0; id < sums->count; id++) {
    size_t size;
    uint32_t match;
    const char *name = intern_key(sums, id, &size);
    struct amount was = {0};
    if (intern_find(earlier, name, size, &match))
      was = *(struct amount *)intern_value(earlier, match);
    struct bar bar = {.amount = *(struct amount *)intern_value(sums, id),
                      .baseline_percent = side_percent(before, was.weight)};
    /* The side's own copy of the name goes before the chart does. */
    name = intern_find(&now->profile->texts, name, size, &match)
               ? profile_text(now->profile, match)
               : process_name(now->profile, PROFILE_NO_TEXT);
    *(kind == CHART_TASKS ? &bar.task : &bar.process) = name;
    if (add_bar(charts, kind, bar) < 0)
      return -ENOMEM;
  }
  return 0;
}

static int find_leaf_lines(struct event_charts *charts, const struct report *report,
                           const struct side *now) {
  const struct profile *profile = now->profile;
  CLEANUP_FREE bool *leaves = calloc(profile->frames.count + 1, sizeof *leaves);
  if (!leaves)
    return -ENOMEM;
  for (uint32_t id = 0; id < profile_leaf_count(profile); id++) {
    struct profile_stack stack = profile_leaf_at(profile, id);
    leaves[stack.frames[0]] |=
        labels_match(profile, &stack.labels, now->event, report->options.task);
  }
  return source_lines_init(&charts->lines, profile, leaves);
}

static int chart_lines(struct event_charts *charts, const struct report *report,
                       const struct side *now) {
  const struct profile *profile = now->profile;
  __attribute__((cleanup(intern_deinit))) struct intern sums;
  intern_init(&sums, sizeof(struct amount), SIZE_MAX);
  int error = find_leaf_lines(charts, report, now);
  for (uint32_t id = 0; !error && id < profile_leaf_count(profile); id++) {
    struct profile_stack stack = profile_leaf_at(profile, id);
    struct line_key key = {stack.labels.process,
                           profile_frame_at(profile, stack.frames[0]).function,
                           charts->lines.by_frame[stack.frames[0]]};
    if (key.source.line && labels_match(profile, &stack.labels, now->event, report->options.task))
      error = count_under(&sums, &key, sizeof key, &stack);
  }
  for (uint32_t id = 0; !error && id < sums.count; id++) {
    const struct line_key *key = intern_key(&sums, id, NULL);
    struct bar bar = function_bar(now, key->process, key->function);
    bar.file = source_lines_file(&charts->lines, key->source);
    bar.line = key->source.line;
    bar.amount = *(struct amount *)intern_value(&sums, id);
    error = add_bar(charts, CHART_LINES, bar);
  }
  return error;
}

static int compare_texts(const char *a, const char *b) {
  return a && b ? strcmp(a, b) : 0;
}

static int compare_bars(const void *left, const void *right, void *by_change) {
  const struct bar *a = left, *b = right;
  double a_length = by_change ? fabs(a->percent - a->baseline_percent) : a->percent;
  double b_length = by_change ? fabs(b->percent - b->baseline_percent) : b->percent;
  int order = (a_length < b_length) - (a_length > b_length);
  order = order ? order : compare_texts(a->process, b->process);
  order = order ? order : compare_texts(a->function, b->function);
  order = order ? order : compare_texts(a->task, b->task);
  return order ? order : (a->line > b->line) - (a->line < b->line);
}

static void keep_longest(struct event_charts *charts, size_t top) {
  for (enum chart_kind kind = 0; kind < CHART_COUNT; kind++) {
    struct chart *chart = &charts->charts[kind];
    if (chart->count)
      qsort_r(chart->bars, chart->count, sizeof *chart->bars, compare_bars,
              kind == CHART_CHANGES ? chart : NULL);
    chart->count = SMALLER(chart->count, top);
  }
}

int event_charts_init(struct event_charts *charts, const struct report *report, uint32_t event) {
  const struct profile *profile = &report->recording->profile;
  *charts = (struct event_charts){.event = &profile->events[event]};
  __attribute__((cleanup(side_deinit))) struct side now = {0}, before = {0};
  int earlier = report_baseline_event(report, event);
  if (side_init(&now, report, profile, event) < 0 ||
      (earlier >= 0 &&
       side_init(&before, report, &report->options.baseline->profile, (uint32_t)earlier) < 0))
    return -ENOMEM;
  charts->whole = now.whole;
  charts->cut = now.cut;
  charts->folded = amount_less(now.whole, now.held);
  charts->has_callers = now.has_callers;
  charts->compared = before.whole.weight != 0;
  if (chart_functions(charts, &now, &before) < 0 || chart_lines(charts, report, &now) < 0 ||
      chart_labels(charts, CHART_PROCESSES, &now, &before) < 0 ||
      chart_labels(charts, CHART_TASKS, &now, &before) < 0)
    return -ENOMEM;
  keep_longest(charts, report->options.top);
  return 0;
}

void event_charts_deinit(struct event_charts *charts) {
  for (enum chart_kind kind = 0; kind < CHART_COUNT; kind++)
    free(charts->charts[kind].bars);
  source_lines_deinit(&charts->lines);
  *charts = (struct event_charts){0};
}
