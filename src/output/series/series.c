#include "output/series/series.h"

#include "base/drops.h"
#include "base/log.h"
#include "base/util.h"
#include "output/series/bottleneck_series.h"
#include "output/series/cgroup_series.h"
#include "output/series/counter_series.h"
#include "output/series/scopes.h"
#include "output/series/wait_series.h"
#include "profile/waiter.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* An event keeps its place here once a profile has listed it. */
struct stack_event {
  char name[sizeof((struct profile_event *)0)->name];
  char subject[SUBJECT_NAME_SIZE];
};

struct series {
  const struct options *options;
  struct scopes scopes;
  struct name_budget budget;
  struct name_budget wait_budget; /* unless MaxNewNamesPerDay sets one cap for all */
  struct stack_event events[SERIES_EVENTS_MAX];
  size_t event_count;
  struct bottleneck_series bottleneck;
  bool has_warned;
};

/* The sending of one interval. What matters most goes first, until MaxSeries is reached. */
struct round {
  struct series *series;
  const struct interval *interval;
  struct sender sender;
  size_t limit; /* leaves room for health */
  bool full;    /* something was shed, so all that ranks below it is too */
  struct stack_round stacks;
  bool of_waits; /* it is the turn of that event's stacks, and of no others */
};

static void add_event(struct series *series, const char *name) {
  for (size_t i = 0; i < series->event_count; i++)
    if (strcmp(series->events[i].name, name) == 0)
      return;
  if (series->event_count == SERIES_EVENTS_MAX) {
    drops_add(DROP_SERIES, 1);
    return;
  }
  struct stack_event *event = &series->events[series->event_count++];
  snprintf(event->name, sizeof event->name, "%s", name);
  name_reduce(name, event->subject, sizeof event->subject);
  const struct string_list *configured = &series->options->stacks.events;
  for (size_t i = 0; i < configured->count; i++)
    if (strcmp(configured->items[i], name) != 0 && names_reduce_alike(configured->items[i], name))
      name_reduce_uniquely(name, event->subject, sizeof event->subject);
}

int series_create(const struct options *options, struct series **ret) {
  struct series *series = calloc(1, sizeof *series);
  if (!series)
    return -ENOMEM;
  series->options = options;
  name_budget_init(&series->budget, options->stacks.max_new_names_per_day);
  name_budget_init(&series->wait_budget, NEW_NAMES_BY_SCOPES);
  *ret = series;
  return 0;
}

void series_destroy(struct series *series) {
  if (!series)
    return;
  scopes_deinit(&series->scopes);
  name_budget_deinit(&series->budget);
  name_budget_deinit(&series->wait_budget);
  free(series);
}

static size_t room_left(const struct round *round) {
  return round->full ? 0 : round->limit - SMALLER(round->sender.count, round->limit);
}

/* While a feature works, having no samples is a true zero. */
static bool is_due(const struct round *round, const struct latency_series *latency) {
  static const enum feature_kind features[] = {[LATENCY_MEMLOAD] = FEATURE_MEMLOADS,
                                               [LATENCY_PROBE] = FEATURE_PROBE,
                                               [LATENCY_TASK] = FEATURE_TASKS};
  return latency->histogram ||
         (round->interval->recording &&
          round->interval->health.features[features[latency->kind]].state == FEATURE_WORKING);
}

static void send_bandwidth(const struct scope_series *scope, struct sender *sender) {
  struct family family = {"cpustall_bandwidth", scope->name, "total_bytes"};
  send_derive(sender, family, "read", scope->bandwidth->total_bytes[DIRECTION_READ]);
  send_derive(sender, family, "write", scope->bandwidth->total_bytes[DIRECTION_WRITE]);
}

static void send_scope(const struct round *round, const struct scope_series *scope,
                       struct sender *sender) {
  if (scope->cgroup)
    cgroup_series_send(scope->cgroup, scope->name, sender);
  counter_series_send(scope->counters, scope->name, sender);
  if (scope->bandwidth)
    send_bandwidth(scope, sender);
  if (scope->waits)
    wait_series_send(scope, sender);
  for (size_t i = 0; i < scope->latency_count; i++) {
    const struct latency_series *latency = &scope->latencies[i];
    if (!is_due(round, latency))
      continue;
    latency_series_send_summary(latency, sender);
    if (latency->kind != LATENCY_TASK)
      latency_series_send_buckets(latency, sender);
  }
}

static bool find_room(struct round *round, size_t count) {
  if (count <= room_left(round))
    return true;
  round->full = true;
  drops_add(DROP_SERIES, count);
  return false;
}

/* A scope goes whole or not at all. */
static void send_scopes(struct round *round, enum scope_kind kind) {
  const struct scopes *scopes = &round->series->scopes;
  for (size_t i = 0; i < scopes->count; i++) {
    if (scopes->items[i]->kind != kind)
      continue;
    struct sender trial = {0};
    if (kind != SCOPE_ALL)
      send_scope(round, scopes->items[i], &trial);
    if (find_room(round, trial.count))
      send_scope(round, scopes->items[i], &round->sender);
  }
}

/* Any local program can invent tasks, so their buckets rank below the stacks. */
static void send_task_buckets(struct round *round) {
  const struct scopes *scopes = &round->series->scopes;
  for (size_t i = 0; scopes->count && i < scopes->items[0]->latency_count; i++) {
    const struct latency_series *latency = &scopes->items[0]->latencies[i];
    if (latency->kind != LATENCY_TASK || !is_due(round, latency))
      continue;
    struct sender trial = {0};
    latency_series_send_buckets(latency, &trial);
    if (find_room(round, trial.count))
      latency_series_send_buckets(latency, &round->sender);
  }
}

/* False when the event is closed or the cgroup has gone. */
static bool make_filter(const struct profile *profile, const struct scope_series *scope,
                        const char *event, struct ranking_filter *ret) {
  *ret = (struct ranking_filter){.cgroup = scope->cgroup};
  int located = strcmp(event, BOTTLENECK_EVENT) == 0 ? bottleneck_series_event(profile) : -1;
  if (located >= 0)
    event = profile->events[located].name;
  while (ret->event < profile->event_count && strcmp(profile->events[ret->event].name, event) != 0)
    ret->event++;
  return ret->event < profile->event_count && (scope->kind == SCOPE_ALL || scope->cgroup);
}

static void send_stacks_of(struct round *round, struct scope_series *scope) {
  for (size_t i = 0; i < round->series->event_count; i++) {
    const struct stack_event *event = &round->series->events[i];
    if (round->of_waits != (strcmp(event->name, PROFILE_WAIT_EVENT) == 0))
      continue;
    struct ranking_filter filter;
    bool sampled = make_filter(round->stacks.index.profile, scope, event->name, &filter);

    char instance[SERIES_NAME_SIZE];
    snprintf(instance, sizeof instance, "%s-%s", event->subject, scope->name);
    if (!stack_series_send(&scope->stacks[i], &round->stacks, sampled ? &filter : NULL, instance,
                           room_left(round), &round->sender))
      round->full = true;
  }
}

static void send_stacks(struct round *round, enum scope_kind kind) {
  const struct scopes *scopes = &round->series->scopes;
  for (size_t i = 0; round->stacks.index.profile && i < scopes->count; i++)
    if (scopes->items[i]->kind == kind)
      send_stacks_of(round, scopes->items[i]);
}

/* Last and by a budget of their own, so that they take no place or name from other events. */
static void send_wait_stacks(struct round *round) {
  round->of_waits = true;
  if (round->series->options->stacks.max_new_names_per_day == NEW_NAMES_BY_SCOPES)
    round->stacks.budget = &round->series->wait_budget;
  send_stacks(round, SCOPE_ALL);
  send_stacks(round, SCOPE_CGROUP);
}

static void begin_stacks(struct round *round, const struct recording *recording) {
  struct series *series = round->series;
  const struct profile *profile = &recording->profile;
  for (size_t i = 0; i < profile->event_count; i++) {
    const char *name = profile->events[i].name;
    add_event(series, tree_node_of_stacks(name) ? BOTTLENECK_EVENT : name);
  }
  if (stack_round_init(&round->stacks, recording, &series->budget, series->options->stacks.top) < 0)
    drops_add(DROP_SERIES, series->event_count);
}

static void send_health(const struct round *round, struct sender *sender) {
  for (enum drop drop = 0; drop < DROP_COUNT; drop++)
    send_derive(sender, (struct family){"cpustall_drops", "all", "derive"}, drops_name(drop),
                drops_total(drop));
  const struct health *health = &round->interval->health;
  struct family family = {"cpustall_health", "all", "gauge"};
  for (enum feature_kind feature = 0; feature < FEATURE_COUNT; feature++) {
    enum feature_state state = health->features[feature].state;
    if (state == FEATURE_WORKING || state == FEATURE_BROKEN)
      send_gauge(sender, family, feature_name(feature), state == FEATURE_WORKING);
  }
  const struct series *series = round->series;
  size_t own_bytes = scopes_bytes(&series->scopes) + name_budget_bytes(&series->budget) +
                     name_budget_bytes(&series->wait_budget);
  send_gauge(sender, family, "cpu_percent", health->cpu_percent);
  send_gauge(sender, family, "memory_bytes", health->memory_bytes + (double)own_bytes);
  send_gauge(sender, family, "read_ms", health->read_ms);
  send_gauge(sender, family, "frequency", health->frequency);
  send_gauge(sender, family, "complete_stacks_percent", health->complete_stacks_percent);
  send_gauge(sender, family, "named_frames_percent", health->named_frames_percent);
  send_gauge(sender, family, "profile_hours", health->profile_hours);
  send_gauge(sender, family, "file_wait_seconds", health->file_wait_seconds);
  if (round->interval->drill.wants_counters)
    send_gauge(sender, family, "spare_counters", (double)round->interval->drill.spare_counters);
  const struct recording *recording = round->interval->recording;
  if (recording && recording->memload_period) {
    send_gauge(sender, family, "memload_threshold_cycles",
               (double)recording->memload_threshold_cycles);
    send_gauge(sender, family, "memload_period", (double)recording->memload_period);
  }
  send_gauge(sender, family, "series", (double)sender->count + 1);
}

static void warn_once_when_full(const struct round *round) {
  if (!round->full || round->series->has_warned)
    return;
  round->series->has_warned = true;
  log_message(LOG_LEVEL_WARNING,
              "there are more series than MaxSeries %" PRIu64 " allows, so some are left out and "
              "counted in dropped_series; raise MaxSeries, or lower Top or MaxCgroups",
              round->series->options->max_series);
}

void series_send(struct series *series, const struct interval *interval, uint64_t now_ns,
                 series_sink *sink, void *context) {
  struct round round = {.series = series, .interval = interval, .sender = {sink, context, 0}};
  struct sender health = {0};
  send_health(&round, &health);
  round.limit = series->options->max_series - SMALLER(health.count, series->options->max_series);
  size_t cgroup_count = interval->cgroups ? interval->cgroups->count : 0;
  name_budget_advance(&series->budget, now_ns, 1 + cgroup_count);
  name_budget_advance(&series->wait_budget, now_ns, 1 + cgroup_count);
  scopes_begin_interval(&series->scopes, interval, now_ns);
  wait_series_count_java_locks(&series->scopes, interval->recording);
  if (interval->recording)
    begin_stacks(&round, interval->recording);

  send_scopes(&round, SCOPE_ALL);
  bottleneck_series_send(&series->bottleneck, interval, &round.sender);
  send_scopes(&round, SCOPE_SOCKET);
  send_stacks(&round, SCOPE_ALL);
  send_task_buckets(&round);
  send_scopes(&round, SCOPE_CGROUP);
  send_stacks(&round, SCOPE_CGROUP);
  send_scopes(&round, SCOPE_CPU);
  send_wait_stacks(&round);
  send_health(&round, &round.sender);

  warn_once_when_full(&round);
  stack_round_deinit(&round.stacks);
  scopes_end_interval(&series->scopes, now_ns);
}
