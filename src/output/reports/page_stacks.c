#include "output/reports/page_stacks.h"

#include "output/reports/services.h"
#include "profile/self_time.h"

/* One side on its way in. */
struct gathering {
  struct page_stacks *stacks;
  const struct profile *profile;
  const struct stack_log *log;
  enum report_side side;
  const struct source_lines *lines; /* NULL for the baseline */
  const uint32_t *spans;            /* by slice; NULL when the side has none */
  int events[PROFILE_EVENTS_MAX];   /* the recording's index for each of this side's, or -1 */
  struct text_memo *memos;          /* by text */
  bool failed;
};

/* Each is PAGE_NO_NAME until it is needed. */
struct text_memo {
  uint32_t name;
  uint32_t service_cgroup, service;
};

static uint32_t name_of_part(struct gathering *gathering, const char *text, size_t length) {
  uint32_t id = PAGE_NO_NAME;
  if (intern_add(&gathering->stacks->names, text, length, &id) < 0)
    gathering->failed = true;
  return gathering->failed ? PAGE_NO_NAME : id;
}

static uint32_t name_of(struct gathering *gathering, const char *text) {
  return name_of_part(gathering, text, strlen(text));
}

static uint32_t name_of_text(struct gathering *gathering, uint32_t text) {
  struct text_memo *memo = &gathering->memos[text];
  if (!memo->name && text != PROFILE_NO_TEXT)
    memo->name = name_of(gathering, profile_text(gathering->profile, text));
  return memo->name;
}

static uint32_t name_of_frame(struct gathering *gathering, uint32_t id) {
  struct profile_frame frame = profile_frame_at(gathering->profile, id);
  uint32_t name = name_of_text(gathering, frame.function);
  *(uint32_t *)intern_value(&gathering->stacks->names, name) |= 1U << frame.kind;
  return name;
}

static const struct text_memo *find_service(struct gathering *gathering, uint32_t cgroup) {
  struct text_memo *memo = &gathering->memos[cgroup];
  if (!memo->service && cgroup != PROFILE_NO_TEXT) {
    const char *path = profile_text(gathering->profile, cgroup);
    char service[SERVICE_NAME_SIZE];
    service_name(path, service);
    memo->service = name_of(gathering, service);
    memo->service_cgroup = name_of_part(gathering, path, service_path_length(path));
  }
  return memo;
}

static struct page_labels translate_labels(struct gathering *gathering,
                                           const struct profile_stack *stack) {
  const struct stack_labels *from = &stack->labels;
  struct page_labels labels = {.side = gathering->side,
                               .event = (uint32_t)gathering->events[from->event]};
  if (!stack->depth)
    return labels;
  const struct text_memo *service = find_service(gathering, from->cgroup);
  labels.cgroup = service->service_cgroup;
  labels.service = service->service;
  labels.process = name_of(gathering, process_name(gathering->profile, from->process));
  labels.thread = name_of_text(gathering, from->thread);
  labels.task = name_of_text(gathering, from->task);
  return labels;
}

static uint32_t find_place(struct gathering *gathering, uint32_t frame) {
  const struct profile *profile = gathering->profile;
  struct source_frame source = source_lines_place(gathering->lines, profile, frame);
  struct page_place place = {.line = source.line};
  if (source.line) {
    place.file = name_of(gathering, source.file);
  } else {
    const char *reason = source_lines_why_not(gathering->lines, profile, frame);
    if (!reason)
      return 0;
    place.file = name_of_text(gathering, profile_frame_at(profile, frame).file);
    place.reason = name_of(gathering, reason);
  }
  uint32_t id = 0;
  if (intern_add(&gathering->stacks->places, &place, sizeof place, &id) < 0)
    gathering->failed = true;
  return id + 1;
}

static void gather_row(struct gathering *gathering, size_t index) {
  struct profile_stack from = stack_log_at(gathering->log, index);
  if (gathering->events[from.labels.event] < 0)
    return;
  struct page_labels labels = translate_labels(gathering, &from);
  struct page_stack stack = {0};
  size_t depth = 0;
  stack.names[depth++] = from.depth ? labels.process : name_of(gathering, OTHER_FRAME);
  if (from.labels.cut)
    stack.names[depth++] = name_of(gathering, RANKING_CUT_FRAME);
  for (size_t level = from.depth; level--;)
    stack.names[depth++] = name_of_frame(gathering, from.frames[level]);
  if (from.depth) {
    stack.own_level = (uint32_t)profile_self_level(gathering->profile, &from);
    stack.place = find_place(gathering, from.frames[stack.own_level]);
  }
  uint32_t slice = gathering->log->tallies.rows[index].slice;
  bool timed = gathering->spans && slice != STACK_LOG_NO_SLICE;
  struct tally row = {.slice = timed ? gathering->spans[slice] : 0,
                      .function = stack.names[depth - 1 - stack.own_level],
                      .counts = {from.samples, from.weight}};
  size_t size = offsetof(struct page_stack, names) + depth * sizeof *stack.names;
  if (tallies_add(&gathering->stacks->tallies, (struct intern_request){&labels, sizeof labels},
                  (struct intern_request){&stack, size}, row) < 0)
    gathering->failed = true;
}

static int look_up_lines(struct source_lines *lines, const struct profile *profile,
                         const struct stack_log *log) {
  CLEANUP_FREE bool *wanted = calloc(profile->frames.count + 1, sizeof *wanted);
  if (!wanted)
    return -ENOMEM;
  for (size_t row = 0; row < log->tallies.count; row++) {
    struct profile_stack stack = stack_log_at(log, row);
    if (stack.depth)
      wanted[stack.frames[profile_self_level(profile, &stack)]] = true;
  }
  return source_lines_look_up(lines, profile, 0, wanted);
}

static void match_events(struct gathering *gathering, const struct report *report) {
  for (size_t event = 0; event < PROFILE_EVENTS_MAX; event++)
    gathering->events[event] = -1;
  for (uint32_t event = 0; event < report->recording->profile.event_count; event++) {
    int own = gathering->side == SIDE_NOW ? (int)event : report_baseline_event(report, event);
    if (own >= 0)
      gathering->events[own] = (int)event;
  }
}

static int gather_side(struct page_stacks *stacks, const struct report *report,
                       enum report_side side, const uint32_t *spans) {
  const struct report_options *options = &report->options;
  const struct profile *profile = &report_recording(report, side)->profile;
  const struct stack_log *log =
      timeline_stacks(side == SIDE_NOW ? options->timeline : options->baseline_timeline);
  CLEANUP_FREE struct text_memo *memos = calloc(profile->texts.count, sizeof *memos);
  if (!log || !memos || (side == SIDE_NOW && look_up_lines(options->lines, profile, log) < 0))
    return -ENOMEM;
  struct gathering gathering = {.stacks = stacks,
                                .profile = profile,
                                .log = log,
                                .side = side,
                                .lines = side == SIDE_NOW ? options->lines : NULL,
                                .spans = spans,
                                .memos = memos};
  match_events(&gathering, report);
  for (size_t row = 0; !gathering.failed && row < log->tallies.count; row++)
    gather_row(&gathering, row);
  stacks->tallies.resampled |= log->tallies.resampled;
  return gathering.failed ? -ENOMEM : 0;
}

static uint64_t column_of(struct timeline_axis axis, struct timeline_slice slice) {
  uint64_t middle_ns = slice.start_ns + (slice.end_ns - slice.start_ns) / 2;
  return (middle_ns - axis.start_ns) / LARGER(axis.step_ns, 1);
}

/* The page selects whole columns, so it has no use for telling the slices of one apart. */
static bool share_a_span(struct timeline_axis axis, struct timeline_slice span,
                         struct timeline_slice next) {
  return span.events == next.events && next.start_ns <= span.end_ns + RECORDING_SEAM_NS &&
         column_of(axis, span) == column_of(axis, next);
}

/* `ret_spans` is by the slices' ids. */
static int find_spans(struct page_stacks *stacks, const struct timeline *timeline,
                      uint32_t **ret_spans) {
  int error = timeline_find_axis(timeline, &stacks->axis);
  if (error < 0 || !stacks->axis.columns)
    return error;
  size_t count = timeline_slice_count(timeline);
  stacks->spans = calloc(count, sizeof *stacks->spans);
  *ret_spans = calloc(count, sizeof **ret_spans);
  if (!stacks->spans || !*ret_spans)
    return -ENOMEM;
  struct timeline_slice *span = NULL;
  for (size_t i = 0; i < count; i++) {
    struct timeline_slice slice = timeline_slice_at(timeline, i);
    if (span && share_a_span(stacks->axis, *span, slice)) {
      span->end_ns = LARGER(span->end_ns, slice.end_ns);
      span->gap_ns += slice.gap_ns;
    } else {
      span = &stacks->spans[stacks->span_count++];
      *span = slice;
    }
    (*ret_spans)[slice.id] = (uint32_t)stacks->span_count;
  }
  return 0;
}

int page_stacks_init(struct page_stacks *stacks, const struct report *report) {
  *stacks = (struct page_stacks){0};
  intern_init(&stacks->names, sizeof(uint32_t), SIZE_MAX);
  intern_init(&stacks->places, 0, SIZE_MAX);
  tallies_init(&stacks->tallies);
  CLEANUP_FREE uint32_t *spans = NULL;
  uint32_t no_name;
  if (intern_add(&stacks->names, "", 0, &no_name) < 0 ||
      find_spans(stacks, report->options.timeline, &spans) < 0)
    return -ENOMEM;
  int error = gather_side(stacks, report, SIDE_NOW, spans);
  if (!error && report->options.baseline)
    error = gather_side(stacks, report, SIDE_BASELINE, NULL);
  return error;
}

void page_stacks_deinit(struct page_stacks *stacks) {
  intern_deinit(&stacks->names);
  intern_deinit(&stacks->places);
  tallies_deinit(&stacks->tallies);
  free(stacks->spans);
}
