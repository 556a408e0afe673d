/* A made-up interval, and the values that come out of it. */
#pragma once

#include "base/clock.h"
#include "output/series/names.h"
#include "output/series/series.h"
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct fixture {
  struct options options;
  struct series *series;
  struct recording *recording; /* of the interval being made up */
  struct counter_value *counters;
  size_t counter_count, counter_capacity;
  struct cgroup cgroup_items[64];
  struct cgroup_list cgroups;
  struct health health;
  uint64_t now_ns;
  struct intern sent; /* "PLUGIN/INSTANCE/TYPE/NAME", less "cpustall_", to its double */
};

static inline void fixture_init(struct fixture *fixture) {
  *fixture = (struct fixture){.health = {.cpu_percent = NAN,
                                         .memory_bytes = NAN,
                                         .read_ms = NAN,
                                         .frequency = NAN,
                                         .complete_stacks_percent = NAN,
                                         .named_frames_percent = NAN,
                                         .profile_hours = NAN,
                                         .file_wait_seconds = NAN}};
  fixture->cgroups.items = fixture->cgroup_items;
  intern_init(&fixture->sent, sizeof(double), SIZE_MAX);
  assert_int_equal(options_init(&fixture->options), 0);
  assert_int_equal(recording_create(64 * MIB, &fixture->recording), 0);
}

static inline void fixture_deinit(struct fixture *fixture) {
  series_destroy(fixture->series);
  recording_destroy(fixture->recording);
  options_deinit(&fixture->options);
  intern_deinit(&fixture->sent);
  free(fixture->counters);
}

#define FIXTURE(name)                                                                              \
  __attribute__((cleanup(fixture_deinit))) struct fixture name;                                    \
  fixture_init(&(name))

static inline void assert_safe_name(const char *name) {
  assert_in_range(strlen(name), 1, SERIES_NAME_SIZE - 1);
  assert_int_equal(strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"),
                   strlen(name));
}

/* A cgroup's path has a few more bytes, which the tests of the writers send to every store. */
static inline void assert_safe_path(const char *name) {
  char reduced[2 * SERIES_NAME_SIZE];
  snprintf(reduced, sizeof reduced, "%s", name);
  for (char *at = reduced; *at; at++)
    if (strchr(".,:@%", *at) || (at[0] == '\\' && at[1] == 'x'))
      *at = '_';
  assert_safe_name(reduced);
}

static inline void keep_value(const struct series_value *value, void *context) {
  struct fixture *fixture = context;
  assert_safe_name(value->plugin_instance);
  if (strcmp(value->plugin, "cpustall_cgroup") == 0)
    assert_safe_path(value->type_instance);
  else
    assert_safe_name(value->type_instance);
  double number = value->is_derive ? (double)value->derive : value->gauge;
  assert_true(isfinite(number) && number >= 0);
  char key[4 * SERIES_NAME_SIZE];
  snprintf(key, sizeof key, "%s/%s/%s/%s", value->plugin + strlen("cpustall_"),
           value->plugin_instance, value->type, value->type_instance);
  uint32_t id;
  if (intern_add(&fixture->sent, key, strlen(key), &id) != 1)
    fail_msg("%s was sent twice", key);
  *(double *)intern_value(&fixture->sent, id) = number;
}

/* Sends the interval, and begins another 10 s later. Options count from the first call on. */
static inline void end_interval(struct fixture *fixture) {
  if (!fixture->series)
    assert_int_equal(series_create(&fixture->options, &fixture->series), 0);
  intern_deinit(&fixture->sent);
  struct interval interval = {.counters = {fixture->counters, fixture->counter_count},
                              .recording = fixture->recording,
                              .cgroups = &fixture->cgroups,
                              .health = fixture->health};
  series_send(fixture->series, &interval, fixture->now_ns, keep_value, fixture);
  fixture->now_ns += 10 * NS_PER_S;
  fixture->counter_count = 0;
  recording_destroy(fixture->recording);
  assert_int_equal(recording_create(64 * MIB, &fixture->recording), 0);
}

/* The series that start with `prefix`: how many, and in `*ret_sum` (optional) their sum. */
static inline size_t count_sent(const struct fixture *fixture, const char *prefix,
                                double *ret_sum) {
  size_t count = 0;
  double sum = 0;
  for (uint32_t id = 0; id < fixture->sent.count; id++)
    if (strncmp(intern_key(&fixture->sent, id, NULL), prefix, strlen(prefix)) == 0) {
      count++;
      sum += *(double *)intern_value(&fixture->sent, id);
    }
  if (ret_sum)
    *ret_sum = sum;
  return count;
}

static inline void assert_sent(const struct fixture *fixture, const char *prefix, double wanted) {
  double value;
  size_t count = count_sent(fixture, prefix, &value);
  if (count != 1 || fabs(value - wanted) > 1e-9 * wanted)
    fail_msg("%s: %zu series with %g, not one with %g", prefix, count, value, wanted);
}

static inline void assert_absent(const struct fixture *fixture, const char *prefix) {
  if (count_sent(fixture, prefix, NULL))
    fail_msg("%s was sent", prefix);
}

static inline void add_counter(struct fixture *fixture, struct counter_value value) {
  assert_int_equal(array_reserve(&fixture->counters, &fixture->counter_capacity,
                                 fixture->counter_count + 1, sizeof value),
                   0);
  fixture->counters[fixture->counter_count++] = value;
}

static inline struct scope add_cgroup(struct fixture *fixture, const char *path) {
  fixture->cgroup_items[fixture->cgroups.count++].path = (char *)path;
  return (struct scope){.kind = SCOPE_CGROUP, .cgroup = path};
}

static inline uint32_t text_id(struct profile *profile, const char *text) {
  uint32_t id;
  assert_int_equal(profile_add_text(profile, text ? text : "", &id), 0);
  return id;
}

struct made_up_stack {
  const char *folded; /* "process;outermost;...;leaf" */
  uint64_t samples;
  uint64_t period_ms; /* 0 means 1 */
  const char *event, *cgroup, *task;
  uint64_t address;
  bool cut;
};

static inline void add_made_up_stack(struct profile *profile, struct made_up_stack made_up) {
  CLEANUP_FREE char *folded = strdup(made_up.folded);
  uint32_t frames[PROFILE_DEPTH_MAX];
  struct profile_stack stack = {.frames = frames,
                                .samples = made_up.samples,
                                .weight =
                                    made_up.samples * LARGER(made_up.period_ms, 1) * NS_PER_MS};
  for (char *name; (name = strrchr(folded, ';')); *name = '\0') {
    struct profile_frame frame = {.address = made_up.address,
                                  .function = text_id(profile, name + 1)};
    assert_int_equal(profile_add_frame(profile, &frame, &frames[stack.depth++]), 0);
  }
  stack.labels = (struct stack_labels){.process = text_id(profile, folded),
                                       .cgroup = text_id(profile, made_up.cgroup),
                                       .task = text_id(profile, made_up.task),
                                       .cut = made_up.cut};
  assert_int_equal(profile_add_event(profile, made_up.event ? made_up.event : "cpu",
                                     made_up.event ? PROFILE_EVENTS : PROFILE_NANOSECONDS,
                                     &stack.labels.event),
                   0);
  profile_add_stack(profile, &stack);
}

#define ADD_STACK(fixture, ...)                                                                    \
  add_made_up_stack(&(fixture)->recording->profile, (struct made_up_stack){.folded = __VA_ARGS__})

static inline struct histogram *add_latencies(struct fixture *fixture, enum latency_kind kind,
                                              const char *name, struct scope scope, uint64_t value,
                                              uint64_t count, uint64_t weight) {
  struct histogram *histogram = latencies_get(&fixture->recording->latencies, kind, name, scope);
  assert_non_null(histogram);
  while (count--)
    histogram_add(histogram, value, weight);
  return histogram;
}
