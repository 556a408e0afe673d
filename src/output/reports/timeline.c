#include "output/reports/timeline.h"

#include "profile/self_time.h"

#include <math.h>

/* A slice takes in its neighbours up to this part of the time so far, which is half a column. */
#define SLICES_ACROSS (2 * TIMELINE_COLUMNS_MAX)

/* There are some hundreds of slices with thousands each, so it is small. */
struct slice_entry {
  uint32_t series;
  float weight;
};

/* A timeline_slice, and its entries. */
struct slice {
  uint64_t start_ns, end_ns, gap_ns;
  uint32_t events, id;
  size_t first_entry, entry_count;
};

_Static_assert(PROFILE_EVENTS_MAX <= 32, "a slice has a bit for each event");

struct series_state {
  uint64_t part_weight; /* in the part that is going in */
  size_t last_entry;    /* the index + 1 of its latest entry */
};

/* A stack's own frame, on its way to a series. */
struct queued_leaf {
  uint32_t event, process, frame;
  uint64_t weight;
};

struct timeline {
  struct profile_observer observer;
  const struct selection *selection;
  const char *task;
  struct intern kept_labels; /* from stack_labels to a bool */
  struct intern series;      /* from a timeline_series to its series_state */
  /* Finding a leaf's series takes four cache misses, which overlap within a batch. */
  struct queued_leaf queue[INTERN_BATCH_MAX];
  size_t queued_count;
  uint32_t *touched; /* the series that have weight in this part */
  size_t touched_count, touched_capacity;
  uint64_t weights_before[PROFILE_EVENTS_MAX]; /* of the merged profile, as the part began */
  uint64_t weights_kept[PROFILE_EVENTS_MAX];   /* of the part's stacks that passed */
  struct slice *slices;                        /* in order of their starts */
  size_t slice_count, slice_capacity;
  size_t latest_slice; /* the one whose entries come last */
  struct slice_entry *entries;
  size_t entry_count, entry_capacity;
  uint64_t first_ns, last_ns;
  uint64_t part_count, parts_ns;
  bool keeps_stacks;
  struct stack_log log;
  struct stack_counts logged[PROFILE_EVENTS_MAX]; /* in all parts so far */
  bool by_frame; /* a series has a frame's id + 1 in place of its function */
  bool failed;
};

static bool is_narrowed(const struct timeline *timeline) {
  return timeline->task || selection_narrows(timeline->selection);
}

static bool keeps(struct timeline *timeline, const struct profile *profile,
                  const struct stack_labels *labels) {
  uint32_t id;
  int added = intern_add(&timeline->kept_labels, labels, sizeof *labels, &id);
  if (added < 0) {
    timeline->failed = true;
    return false;
  }
  bool *kept = intern_value(&timeline->kept_labels, id);
  if (added) {
    struct ranking_filter in_task = {.event = labels->event, .task = timeline->task};
    *kept = labels_match(profile, labels, &in_task) &&
            selection_keeps(timeline->selection, profile, labels);
  }
  return *kept;
}

static void add_weight(struct timeline *timeline, uint32_t series, uint64_t weight) {
  if (series == INTERN_NO_ID ||
      array_reserve(&timeline->touched, &timeline->touched_capacity, timeline->series.count,
                    sizeof *timeline->touched) < 0) {
    timeline->failed = true;
    return;
  }
  struct series_state *state = intern_value(&timeline->series, series);
  if (weight && !state->part_weight)
    timeline->touched[timeline->touched_count++] = series;
  if (__builtin_add_overflow(state->part_weight, weight, &state->part_weight))
    state->part_weight = UINT64_MAX;
}

static void empty_queue(struct timeline *timeline, const struct profile *profile) {
  struct timeline_series keys[INTERN_BATCH_MAX];
  struct intern_request requests[INTERN_BATCH_MAX];
  uint32_t ids[INTERN_BATCH_MAX];
  size_t count = timeline->queued_count;
  if (!count)
    return;
  for (size_t i = 0; i < count; i++) {
    const struct queued_leaf *leaf = &timeline->queue[i];
    uint32_t function =
        timeline->by_frame ? leaf->frame + 1 : profile_frame_at(profile, leaf->frame).function;
    keys[i] = (struct timeline_series){leaf->event, leaf->process, function};
    requests[i] = (struct intern_request){&keys[i], sizeof keys[i]};
  }
  intern_add_batch(&timeline->series, requests, count, ids);
  for (size_t i = 0; i < count; i++)
    add_weight(timeline, ids[i], timeline->queue[i].weight);
  timeline->queued_count = 0;
}

static void log_stack(struct timeline *timeline, const struct profile *profile,
                      const struct profile_stack *stack) {
  timeline->logged[stack->labels.event].samples += stack->samples;
  timeline->logged[stack->labels.event].weight += stack->weight;
  if (stack_log_add(&timeline->log, profile, stack) < 0)
    timeline->failed = true;
}

static void log_lost_stacks(struct timeline *timeline, const struct profile *merged) {
  for (uint32_t event = 0; event < merged->event_count; event++) {
    struct profile_stack lost = {
        .labels = {.event = event},
        .frames = &(uint32_t){0},
        .samples = merged->events[event].samples - timeline->logged[event].samples,
        .weight = merged->events[event].weight - timeline->logged[event].weight};
    if (lost.samples || lost.weight)
      log_stack(timeline, merged, &lost);
  }
}

static void observe_stack(struct profile_observer *observer, const struct profile *profile,
                          const struct profile_stack *stack) {
  struct timeline *timeline = (struct timeline *)observer;
  uint32_t event = stack->labels.event;
  if (is_narrowed(timeline) && !keeps(timeline, profile, &stack->labels))
    return;
  if (timeline->keeps_stacks) {
    log_stack(timeline, profile, stack);
    return;
  }
  if (profile->events[event].unit != PROFILE_NANOSECONDS)
    return;
  timeline->weights_kept[event] += stack->weight;
  timeline->queue[timeline->queued_count++] = (struct queued_leaf){
      .event = event,
      .process = stack->labels.process,
      .frame = stack->frames[profile_self_level(profile, stack)],
      .weight = stack->weight,
  };
  if (timeline->queued_count == INTERN_BATCH_MAX)
    empty_queue(timeline, profile);
}

/* With no selection, the whole also holds the samples whose stacks did not fit. */
static void add_whole(struct timeline *timeline, const struct profile *merged, uint32_t event) {
  uint64_t weight = timeline->weights_kept[event];
  if (!is_narrowed(timeline))
    weight = merged->events[event].weight - timeline->weights_before[event];
  struct timeline_series whole = {.event = event};
  uint32_t id = INTERN_NO_ID;
  intern_add(&timeline->series, &whole, sizeof whole, &id);
  add_weight(timeline, id, weight);
}

static void start_empty(struct timeline *timeline, const struct selection *selection,
                        const char *task) {
  *timeline = (struct timeline){
      .observer = {observe_stack}, .selection = selection, .task = task, .first_ns = UINT64_MAX};
  intern_init(&timeline->kept_labels, sizeof(bool), SIZE_MAX);
  intern_init(&timeline->series, sizeof(struct series_state), SIZE_MAX);
  stack_log_init(&timeline->log);
}

int timeline_create(const struct selection *selection, const char *task, struct timeline **ret) {
  *ret = malloc(sizeof **ret);
  if (!*ret)
    return -ENOMEM;
  start_empty(*ret, selection, task);
  return 0;
}

void timeline_clear(struct timeline *timeline) {
  if (!timeline)
    return;
  intern_deinit(&timeline->kept_labels);
  intern_deinit(&timeline->series);
  free(timeline->touched);
  free(timeline->slices);
  free(timeline->entries);
  stack_log_deinit(&timeline->log);
  bool by_frame = timeline->by_frame, keeps_stacks = timeline->keeps_stacks;
  start_empty(timeline, timeline->selection, timeline->task);
  timeline->by_frame = by_frame;
  timeline->keeps_stacks = keeps_stacks;
}

void timeline_destroy(struct timeline *timeline) {
  timeline_clear(timeline);
  free(timeline);
}

void timeline_begin_part(struct timeline *timeline, struct profile *merged) {
  if (!timeline)
    return;
  merged->observer = &timeline->observer;
  for (size_t event = 0; event < PROFILE_EVENTS_MAX; event++)
    timeline->weights_before[event] = merged->events[event].weight;
  memset(timeline->weights_kept, 0, sizeof timeline->weights_kept);
}

static uint32_t event_bits(const struct profile *merged, const struct profile_event *events,
                           size_t event_count) {
  uint32_t bits = 0;
  for (uint32_t event = 0; event < merged->event_count; event++)
    for (size_t i = 0; i < event_count; i++)
      if (strcmp(merged->events[event].name, events[i].name) == 0)
        bits |= UINT32_C(1) << event;
  return bits;
}

static bool can_take_in(const struct timeline *timeline, const struct slice *slice,
                        const struct slice *part) {
  uint64_t joint_ns =
      LARGER(slice->end_ns, part->end_ns) - SMALLER(slice->start_ns, part->start_ns);
  return slice->events == part->events && part->start_ns <= slice->end_ns + RECORDING_SEAM_NS &&
         slice->start_ns <= part->end_ns + RECORDING_SEAM_NS &&
         joint_ns <= (timeline->last_ns - timeline->first_ns) / SLICES_ACROSS;
}

/* Makes the latest slice the one that holds `part`. */
static int place_part(struct timeline *timeline, struct slice part) {
  size_t at = timeline->latest_slice;
  if (timeline->slice_count && can_take_in(timeline, &timeline->slices[at], &part)) {
    struct slice joined = timeline->slices[at];
    joined.start_ns = SMALLER(joined.start_ns, part.start_ns);
    joined.end_ns = LARGER(joined.end_ns, part.end_ns);
    joined.gap_ns += part.gap_ns;
    part = joined;
  } else {
    if (array_reserve(&timeline->slices, &timeline->slice_capacity, timeline->slice_count + 1,
                      sizeof part) < 0)
      return -ENOMEM;
    part.first_entry = timeline->entry_count;
    part.id = (uint32_t)timeline->slice_count;
    at = timeline->slice_count++;
  }
  while (at && timeline->slices[at - 1].start_ns > part.start_ns) {
    timeline->slices[at] = timeline->slices[at - 1];
    at--;
  }
  timeline->slices[at] = part;
  timeline->latest_slice = at;
  return 0;
}

static int keep_part(struct timeline *timeline, struct slice part) {
  timeline->first_ns = SMALLER(timeline->first_ns, part.start_ns);
  timeline->last_ns = LARGER(timeline->last_ns, part.end_ns);
  timeline->part_count++;
  timeline->parts_ns += part.end_ns - part.start_ns;
  if (array_reserve(&timeline->entries, &timeline->entry_capacity,
                    timeline->entry_count + timeline->touched_count,
                    sizeof *timeline->entries) < 0 ||
      place_part(timeline, part) < 0)
    return -ENOMEM;
  struct slice *slice = &timeline->slices[timeline->latest_slice];
  stack_log_close_slice(&timeline->log, slice->id);
  for (size_t i = 0; i < timeline->touched_count; i++) {
    struct series_state *state = intern_value(&timeline->series, timeline->touched[i]);
    if (state->last_entry <= slice->first_entry) {
      timeline->entries[timeline->entry_count++] =
          (struct slice_entry){.series = timeline->touched[i]};
      slice->entry_count++;
      state->last_entry = timeline->entry_count;
    }
    timeline->entries[state->last_entry - 1].weight += (float)state->part_weight;
  }
  return 0;
}

void timeline_end_part(struct timeline *timeline, struct profile *merged,
                       const struct recording *part, const struct profile_event *events,
                       size_t event_count) {
  if (!timeline)
    return;
  merged->observer = NULL;
  empty_queue(timeline, merged);
  for (uint32_t event = 0; event < merged->event_count; event++)
    add_whole(timeline, merged, event);
  if (timeline->keeps_stacks && !is_narrowed(timeline))
    log_lost_stacks(timeline, merged);
  struct slice slice = {.start_ns = part->start_ns,
                        .end_ns = part->end_ns,
                        .gap_ns = part->gap_ns,
                        .events = event_bits(merged, events, event_count)};
  if (slice.start_ns && slice.start_ns < slice.end_ns && keep_part(timeline, slice) < 0)
    timeline->failed = true;
  stack_log_close_slice(&timeline->log, STACK_LOG_NO_SLICE);
  for (size_t i = 0; i < timeline->touched_count; i++) {
    struct series_state *state = intern_value(&timeline->series, timeline->touched[i]);
    state->part_weight = 0;
  }
  timeline->touched_count = 0;
}

void timeline_keep_stacks(struct timeline *timeline) {
  timeline->keeps_stacks = true;
}

const struct stack_log *timeline_stacks(const struct timeline *timeline) {
  return timeline && timeline->keeps_stacks && !timeline->failed ? &timeline->log : NULL;
}

struct profile_observer *timeline_stack_observer(struct timeline *timeline) {
  return timeline && timeline->keeps_stacks ? &timeline->observer : NULL;
}

void timeline_defer_names(struct timeline *timeline) {
  if (timeline)
    timeline->by_frame = true;
}

/* Several series may become one, which then has several entries in a slice. */
static void replace_frames(struct timeline *timeline, const uint32_t *replacements, uint32_t bias) {
  struct intern replaced;
  intern_init(&replaced, sizeof(struct series_state), SIZE_MAX);
  for (size_t i = 0; i < timeline->entry_count && !timeline->failed; i++) {
    uint32_t *id = &timeline->entries[i].series;
    struct timeline_series series =
        *(const struct timeline_series *)intern_key(&timeline->series, *id, NULL);
    if (series.function)
      series.function = replacements[series.function - 1] + bias;
    timeline->failed = intern_add(&replaced, &series, sizeof series, id) < 0;
  }
  intern_deinit(&timeline->series);
  timeline->series = replaced;
}

void timeline_move_frames(struct timeline *timeline, const uint32_t *new_ids) {
  if (!timeline)
    return;
  replace_frames(timeline, new_ids, 1);
  if (stack_log_move_frames(&timeline->log, new_ids) < 0)
    timeline->failed = true;
}

void timeline_expand_stacks(struct timeline *timeline, struct profile *profile,
                            struct profile_expander *expander) {
  if (timeline && stack_log_expand(&timeline->log, profile, expander) < 0)
    timeline->failed = true;
}

void timeline_name_frames(struct timeline *timeline, const uint32_t *functions) {
  if (!timeline)
    return;
  replace_frames(timeline, functions, 0);
  timeline->by_frame = false;
}

size_t timeline_slice_count(const struct timeline *timeline) {
  return timeline->slice_count;
}

struct timeline_slice timeline_slice_at(const struct timeline *timeline, size_t index) {
  const struct slice *slice = &timeline->slices[index];
  return (struct timeline_slice){slice->start_ns, slice->end_ns, slice->gap_ns, slice->events,
                                 slice->id};
}

/* A column is a whole number of parts long, so that a step between two parts stays sharp. */
int timeline_find_axis(const struct timeline *timeline, struct timeline_axis *ret) {
  *ret = (struct timeline_axis){0};
  if (!timeline || timeline->part_count < 2)
    return 0;
  if (timeline->failed)
    return -ENOMEM;
  uint64_t span_ns = timeline->last_ns - timeline->first_ns;
  double parts = round((double)span_ns * (double)timeline->part_count / (double)timeline->parts_ns);
  double columns = ceil(parts / ceil(parts / TIMELINE_COLUMNS_MAX));
  if (columns >= 2 && columns <= TIMELINE_COLUMNS_MAX)
    *ret = (struct timeline_axis){timeline->first_ns, span_ns / (size_t)columns, (size_t)columns};
  return 0;
}

static double weight_in(const struct timeline *timeline, const struct slice *slice,
                        uint32_t series) {
  double weight = 0;
  for (size_t i = 0; i < slice->entry_count; i++)
    if (timeline->entries[slice->first_entry + i].series == series)
      weight += timeline->entries[slice->first_entry + i].weight;
  return weight;
}

/* The slices of several hosts overlap. Their weights add up, and their time counts once. */
static double plot_column(const struct timeline *timeline, uint64_t start_ns, uint64_t end_ns,
                          uint32_t event, uint32_t series) {
  double weight = 0;
  uint64_t measured_ns = 0, reached_ns = start_ns;
  for (size_t i = 0; i < timeline->slice_count; i++) {
    const struct slice *slice = &timeline->slices[i];
    uint64_t from_ns = LARGER(slice->start_ns, start_ns), to_ns = SMALLER(slice->end_ns, end_ns);
    if (from_ns >= to_ns || !(slice->events & UINT32_C(1) << event))
      continue;
    double inside = (double)(to_ns - from_ns) / (double)(slice->end_ns - slice->start_ns);
    weight += inside * weight_in(timeline, slice, series);
    if (to_ns > reached_ns) {
      measured_ns += to_ns - LARGER(from_ns, reached_ns);
      reached_ns = to_ns;
    }
  }
  return measured_ns ? weight / (double)measured_ns : NAN;
}

void timeline_plot(const struct timeline *timeline, struct timeline_axis axis,
                   struct timeline_series series, double ret[TIMELINE_COLUMNS_MAX]) {
  uint32_t id;
  if (!intern_find(&timeline->series, &series, sizeof series, &id))
    id = INTERN_NO_ID;
  for (size_t column = 0; column < axis.columns; column++) {
    uint64_t start_ns = axis.start_ns + column * axis.step_ns;
    ret[column] = plot_column(timeline, start_ns, start_ns + axis.step_ns, series.event, id);
  }
}
