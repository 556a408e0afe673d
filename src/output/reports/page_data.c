#include "output/reports/page_data.h"

#include "output/snapshots/json.h"
#include "output/snapshots/vocabulary.h"

/* What is in use of one table, in the order in which it is written. Sorted lists compress well, and
 * sorted stacks are the call tree in preorder. */
struct ordering {
  uint32_t *ids;
  size_t count;
  uint32_t *positions; /* by id; until the sort, nonzero for those in use */
};

struct page_data {
  const struct page_stacks *from;
  yajl_gen json;
  struct ordering names, places, stacks;
};

static void page_data_deinit(struct page_data *data) {
  struct ordering *all[] = {&data->names, &data->places, &data->stacks};
  for (size_t i = 0; i < ARRAY_LENGTH(all); i++) {
    free(all[i]->ids);
    free(all[i]->positions);
  }
}

static bool ordering_init(struct ordering *ordering, const struct intern *table) {
  ordering->ids = calloc(table->count + 1, sizeof *ordering->ids);
  ordering->positions = calloc(table->count + 1, sizeof *ordering->positions);
  return ordering->ids && ordering->positions;
}

static void ordering_sort(struct ordering *ordering, const struct intern *table,
                          int (*compare)(const void *, const void *, void *), void *context) {
  for (uint32_t id = 0; id < table->count; id++)
    if (ordering->positions[id])
      ordering->ids[ordering->count++] = id;
  if (compare)
    qsort_r(ordering->ids, ordering->count, sizeof *ordering->ids, compare, context);
  for (uint32_t position = 0; position < ordering->count; position++)
    ordering->positions[ordering->ids[position]] = position;
}

static const struct page_labels *labels_at(const struct page_data *data, uint32_t id) {
  return intern_key(&data->from->tallies.labels, id, NULL);
}

static void mark_stack(struct page_data *data, uint32_t id) {
  uint32_t *names = data->names.positions;
  size_t depth;
  const struct page_stack *stack = page_stack_at(data->from, id, &depth);
  data->stacks.positions[id] = 1;
  for (size_t level = 0; level < depth; level++)
    names[stack->names[level]] = 1;
  if (!stack->place)
    return;
  const struct page_place *place = intern_key(&data->from->places, stack->place - 1, NULL);
  data->places.positions[stack->place - 1] = 1;
  names[place->file] = names[place->reason] = 1;
}

static void mark_used(struct page_data *data) {
  uint32_t *names = data->names.positions;
  names[PAGE_NO_NAME] = 1;
  for (uint32_t id = 0; id < data->from->tallies.labels.count; id++) {
    const struct page_labels *labels = labels_at(data, id);
    names[labels->cgroup] = names[labels->service] = names[labels->process] = 1;
    names[labels->thread] = names[labels->task] = 1;
  }
  for (uint32_t id = 0; id < data->from->tallies.stacks.count; id++)
    mark_stack(data, id);
}

static int compare_names(const void *left, const void *right, void *context) {
  const struct page_data *data = context;
  return strcmp(intern_key(&data->from->names, *(const uint32_t *)left, NULL),
                intern_key(&data->from->names, *(const uint32_t *)right, NULL));
}

static size_t shared_depth(const struct page_stack *a, const struct page_stack *b, size_t most) {
  size_t shared = 0;
  while (shared < most && a->names[shared] == b->names[shared])
    shared++;
  return shared;
}

static int compare_numbers(size_t a, size_t b) {
  return (a > b) - (a < b);
}

static int compare_stacks(const void *left, const void *right, void *context) {
  const struct page_data *data = context;
  uint32_t a_id = *(const uint32_t *)left, b_id = *(const uint32_t *)right;
  size_t a_depth, b_depth;
  const struct page_stack *a = page_stack_at(data->from, a_id, &a_depth);
  const struct page_stack *b = page_stack_at(data->from, b_id, &b_depth);
  size_t shared = shared_depth(a, b, SMALLER(a_depth, b_depth));
  if (shared < a_depth && shared < b_depth)
    return compare_numbers(data->names.positions[a->names[shared]],
                           data->names.positions[b->names[shared]]);
  return a_depth == b_depth ? compare_numbers(a_id, b_id) : compare_numbers(a_depth, b_depth);
}

static int order_tables(struct page_data *data) {
  const struct page_stacks *from = data->from;
  if (!ordering_init(&data->names, &from->names) || !ordering_init(&data->places, &from->places) ||
      !ordering_init(&data->stacks, &from->tallies.stacks))
    return -ENOMEM;
  mark_used(data);
  ordering_sort(&data->names, &from->names, compare_names, data);
  ordering_sort(&data->places, &from->places, NULL, NULL);
  ordering_sort(&data->stacks, &from->tallies.stacks, compare_stacks, data);
  return 0;
}

static void put_name_member(const struct page_data *data, const char *key, uint32_t name) {
  json_member_integer(data->json, key, data->names.positions[name]);
}

static void put_names(const struct page_data *data) {
  const struct intern *names = &data->from->names;
  json_member_open_array(data->json, "names");
  for (size_t i = 0; i < data->names.count; i++)
    json_put_name(data->json, intern_key(names, data->names.ids[i], NULL));
  yajl_gen_array_close(data->json);
  json_member_open_array(data->json, "kinds");
  for (size_t i = 0; i < data->names.count; i++)
    json_integer(data->json, *(const uint32_t *)intern_value(names, data->names.ids[i]));
  yajl_gen_array_close(data->json);
}

static void put_labels(const struct page_data *data) {
  json_member_open_array(data->json, "labels");
  for (uint32_t id = 0; id < data->from->tallies.labels.count; id++) {
    const struct page_labels *labels = labels_at(data, id);
    yajl_gen_map_open(data->json);
    json_member_integer(data->json, "side", labels->side);
    json_member_integer(data->json, "event", labels->event);
    put_name_member(data, "service", labels->cgroup);
    put_name_member(data, "service_name", labels->service);
    put_name_member(data, "process", labels->process);
    put_name_member(data, "thread", labels->thread);
    put_name_member(data, "task", labels->task);
    yajl_gen_map_close(data->json);
  }
  yajl_gen_array_close(data->json);
}

static void put_places(const struct page_data *data) {
  json_member_open_array(data->json, "places");
  for (size_t i = 0; i < data->places.count; i++) {
    const struct page_place *place = intern_key(&data->from->places, data->places.ids[i], NULL);
    yajl_gen_map_open(data->json);
    put_name_member(data, "file", place->file);
    json_member_integer(data->json, "line", place->line);
    put_name_member(data, "reason", place->reason);
    yajl_gen_map_close(data->json);
  }
  yajl_gen_array_close(data->json);
}

/* Each stack is the number of frames that it shares with the one before, the number that it adds,
 * and their names. Returns how many were added in all. */
static size_t put_paths(const struct page_data *data) {
  const struct page_stack *previous = NULL;
  size_t previous_depth = 0, frames = 0;
  json_member_open_array(data->json, "paths");
  for (size_t i = 0; i < data->stacks.count; i++) {
    size_t depth;
    const struct page_stack *stack = page_stack_at(data->from, data->stacks.ids[i], &depth);
    size_t shared = previous ? shared_depth(previous, stack, SMALLER(previous_depth, depth)) : 0;
    json_integer(data->json, shared);
    json_integer(data->json, depth - shared);
    for (size_t level = shared; level < depth; level++)
      json_integer(data->json, data->names.positions[stack->names[level]]);
    frames += depth - shared;
    previous = stack;
    previous_depth = depth;
  }
  yajl_gen_array_close(data->json);
  return frames;
}

static void put_leaves(const struct page_data *data) {
  size_t depth;
  json_member_open_array(data->json, "own_levels");
  for (size_t i = 0; i < data->stacks.count; i++)
    json_integer(data->json, page_stack_at(data->from, data->stacks.ids[i], &depth)->own_level);
  yajl_gen_array_close(data->json);
  json_member_open_array(data->json, "stack_places");
  for (size_t i = 0; i < data->stacks.count; i++) {
    uint32_t place = page_stack_at(data->from, data->stacks.ids[i], &depth)->place;
    json_integer(data->json, place ? data->places.positions[place - 1] + 1 : 0);
  }
  yajl_gen_array_close(data->json);
}

static int compare_rows(const void *left, const void *right) {
  const struct tally *a = left, *b = right;
  if (a->labels != b->labels)
    return compare_numbers(a->labels, b->labels);
  return a->slice == b->slice ? compare_numbers(a->stack, b->stack)
                              : compare_numbers(a->slice, b->slice);
}

static void put_group(yajl_gen json, const struct tally *rows, size_t count) {
  yajl_gen_map_open(json);
  json_member_integer(json, "labels", rows->labels);
  json_member_integer(json, "span", rows->slice);
  json_member_open_array(json, "steps");
  for (size_t i = 0; i < count; i++)
    json_integer(json, rows[i].stack - (i ? rows[i - 1].stack : 0));
  yajl_gen_array_close(json);
  json_member_open_array(json, "counts");
  for (size_t i = 0; i < count; i++) {
    json_integer(json, rows[i].counts.samples);
    json_integer(json, rows[i].counts.weight);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}

/* A group is the rows of one set of labels in one span. */
static int put_groups(const struct page_data *data) {
  const struct tallies *tallies = &data->from->tallies;
  CLEANUP_FREE struct tally *rows = calloc(tallies->count + 1, sizeof *rows);
  if (!rows)
    return -ENOMEM;
  for (size_t i = 0; i < tallies->count; i++) {
    rows[i] = tallies->rows[i];
    rows[i].stack = data->stacks.positions[rows[i].stack];
  }
  qsort(rows, tallies->count, sizeof *rows, compare_rows);
  json_member_open_array(data->json, "groups");
  for (size_t first = 0, end = 0; first < tallies->count; first = end) {
    while (end < tallies->count && rows[end].labels == rows[first].labels &&
           rows[end].slice == rows[first].slice)
      end++;
    put_group(data->json, rows + first, end - first);
  }
  yajl_gen_array_close(data->json);
  return 0;
}

static void put_time(yajl_gen json, const struct page_stacks *stacks) {
  json_member_open_map(json, "axis");
  json_member_integer(json, "start_ns", stacks->axis.start_ns);
  json_member_integer(json, "step_ns", stacks->axis.step_ns);
  json_member_integer(json, "columns", stacks->axis.columns);
  yajl_gen_map_close(json);
  json_member_open_array(json, "spans");
  for (size_t i = 0; i < stacks->span_count; i++) {
    const struct timeline_slice *span = &stacks->spans[i];
    yajl_gen_map_open(json);
    json_member_integer(json, "start_ns", span->start_ns);
    json_member_integer(json, "end_ns", span->end_ns);
    json_member_integer(json, "gap_ns", span->gap_ns);
    json_member_integer(json, "events", span->events);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
}

static void put_events(yajl_gen json, const struct report *report) {
  const struct profile *profile = &report->recording->profile;
  json_member_open_array(json, "events");
  for (uint32_t event = 0; event < profile->event_count; event++) {
    yajl_gen_map_open(json);
    json_string(json, "name");
    json_put_name(json, profile->events[event].name);
    json_member_string(json, "unit", vocabulary_word(&unit_words, profile->events[event].unit));
    json_put_boolean(json, "in_baseline", report_baseline_event(report, event) >= 0);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  json_member_integer(json, "first_event", (uint64_t)LARGER(report->event, 0));
}

int page_data_write(FILE *out, const struct report *report, const struct page_stacks *stacks,
                    size_t *ret_frames) {
  struct json_writer writer;
  yajl_gen json = json_writer_init(&writer, json_print_to_file, out);
  __attribute__((cleanup(page_data_deinit))) struct page_data data = {.from = stacks, .json = json};
  yajl_gen_map_open(json);
  if (order_tables(&data) < 0 || json_put_measurements(json, report) < 0)
    return -ENOMEM;
  json_member_integer(json, "top", report->options.top);
  json_put_boolean(json, "resampled", stacks->tallies.resampled);
  put_events(json, report);
  put_time(json, stacks);
  put_names(&data);
  put_labels(&data);
  put_places(&data);
  *ret_frames = put_paths(&data);
  put_leaves(&data);
  if (put_groups(&data) < 0)
    return -ENOMEM;
  yajl_gen_map_close(json);
  return 0;
}
