#include "output/series/scopes.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"
#include "latency/loads.h"

#include <string.h>

#define TASK_MEMORY_NS (NS_PER_S * 24 * 3600)

static void scope_series_destroy(struct scope_series *scope) {
  free(scope->latencies);
  for (size_t i = 0; i < SERIES_EVENTS_MAX; i++)
    stack_series_deinit(&scope->stacks[i]);
  free(scope);
}

void scopes_deinit(struct scopes *scopes) {
  for (size_t i = 0; i < scopes->count; i++)
    scope_series_destroy(scopes->items[i]);
  free(scopes->items);
  *scopes = (struct scopes){0};
}

size_t scopes_bytes(const struct scopes *scopes) {
  size_t bytes = 0;
  for (size_t i = 0; i < scopes->count; i++) {
    const struct scope_series *scope = scopes->items[i];
    bytes += sizeof *scope + scope->latency_capacity * sizeof *scope->latencies;
    for (size_t event = 0; event < SERIES_EVENTS_MAX; event++)
      bytes += stack_series_bytes(&scope->stacks[event]);
  }
  return bytes;
}

typedef int comparison(const void *key, const void *item);

/* Whether a sorted array has `key`; either way `*ret` is where it belongs. */
static bool locate(const void *key, const void *items, size_t count, size_t item_size,
                   comparison *compare, size_t *ret) {
  size_t low = 0, high = count;
  while (low < high) {
    *ret = low + (high - low) / 2;
    int order = compare(key, (const char *)items + *ret * item_size);
    if (order == 0)
      return true;
    if (order < 0)
      high = *ret;
    else
      low = *ret + 1;
  }
  *ret = low;
  return false;
}

struct scope_key {
  struct scope scope;
  char name[SCOPE_NAME_SIZE]; /* of a cgroup */
};

static int compare_scope(const void *left, const void *right) {
  const struct scope_key *key = left;
  const struct scope_series *scope = *(struct scope_series *const *)right;
  if (key->scope.kind != scope->kind)
    return (int)key->scope.kind - (int)scope->kind;
  if (scope->kind == SCOPE_CGROUP)
    return strcmp(key->name, scope->name);
  return scope->kind == SCOPE_ALL ? 0 : key->scope.number - scope->number;
}

static bool insert_scope(struct scopes *scopes, size_t at, struct scope scope) {
  if (array_reserve(&scopes->items, &scopes->capacity, scopes->count + 1, sizeof *scopes->items) <
      0)
    return false;
  struct scope_series *added = calloc(1, sizeof *added);
  if (!added)
    return false;
  added->kind = scope.kind;
  added->number = scope.number;
  name_scope(scope, added->name);
  memmove(&scopes->items[at + 1], &scopes->items[at], (scopes->count - at) * sizeof *scopes->items);
  scopes->count++;
  scopes->items[at] = added;
  return true;
}

/* NULL for want of memory, and for a cgroup whose name another one has. */
static struct scope_series *get_scope(struct scopes *scopes, struct scope scope) {
  struct scope_key key = {.scope = scope};
  if (scope.kind == SCOPE_CGROUP)
    name_scope(scope, key.name);
  size_t at;
  if (!locate(&key, scopes->items, scopes->count, sizeof *scopes->items, compare_scope, &at) &&
      !insert_scope(scopes, at, scope))
    return NULL;
  struct scope_series *found = scopes->items[at];
  if (scope.kind != SCOPE_CGROUP)
    return found;
  if (!found->cgroup)
    found->cgroup = scope.cgroup;
  return strcmp(found->cgroup, scope.cgroup) == 0 ? found : NULL;
}

static int compare_latency(const void *left, const void *right) {
  const struct latency_series *a = left, *b = right;
  return a->kind != b->kind ? (int)a->kind - (int)b->kind
                            : strcmp(a->plugin_instance, b->plugin_instance);
}

static struct latency_series *get_latency(struct scopes *scopes, struct scope_series *scope,
                                          const struct latency_series *fresh) {
  size_t at = 0;
  if (scope->latencies &&
      locate(fresh, scope->latencies, scope->latency_count, sizeof *fresh, compare_latency, &at))
    return &scope->latencies[at];
  /* Only tasks can be many, and they must not keep a load source out. */
  size_t held = scope->kind == SCOPE_ALL ? scope->latency_count : scopes->outer_latency_count;
  if ((fresh->kind == LATENCY_TASK && held >= SCOPES_LATENCIES_MAX) ||
      array_reserve(&scope->latencies, &scope->latency_capacity, scope->latency_count + 1,
                    sizeof *fresh) < 0)
    return NULL;
  memmove(&scope->latencies[at + 1], &scope->latencies[at],
          (scope->latency_count - at) * sizeof *fresh);
  scope->latency_count++;
  if (scope->kind != SCOPE_ALL)
    scopes->outer_latency_count++;
  scope->latencies[at] = *fresh;
  return &scope->latencies[at];
}

/* False when it had to be left out. */
static bool add_latency(struct scopes *scopes, const struct latency *latency, uint64_t now_ns) {
  struct scope_series *scope = get_scope(scopes, latency->scope);
  if (!scope)
    return false;
  struct latency_series fresh;
  if (!latency_series_init(&fresh, latency->kind, latency->name, scope->kind, scope->name))
    return true;
  struct latency_series *series = get_latency(scopes, scope, &fresh);
  return series && latency_series_take(series, latency, now_ns);
}

static void add_latencies(struct scopes *scopes, const struct latencies *latencies,
                          uint64_t now_ns) {
  for (size_t i = 0; i < latencies_count(latencies); i++) {
    struct latency latency = latencies_at(latencies, i);
    if (latency.histogram->samples && !add_latency(scopes, &latency, now_ns))
      drops_add(DROP_LATENCY_SAMPLES, latency.histogram->samples);
  }
}

static void add_main_sources(struct scopes *scopes, struct scope_series *all) {
  for (size_t i = 0; i < ARRAY_LENGTH(main_load_sources); i++) {
    struct latency_series fresh;
    latency_series_init(&fresh, LATENCY_MEMLOAD, main_load_sources[i], SCOPE_ALL, all->name);
    if (!get_latency(scopes, all, &fresh))
      drops_add(DROP_SERIES, 1);
  }
}

static bool same_scope(struct scope a, struct scope b) {
  if (a.kind != b.kind)
    return false;
  return a.kind == SCOPE_CGROUP ? strcmp(a.cgroup, b.cgroup) == 0 : a.number == b.number;
}

static void add_counters(struct scopes *scopes, struct counter_results counters) {
  for (size_t first = 0, end = 0; first < counters.count; first = end) {
    struct scope where = counters.values[first].scope;
    while (end < counters.count && same_scope(counters.values[end].scope, where))
      end++;
    struct scope_series *scope = get_scope(scopes, where);
    if (scope && !scope->counters.count)
      scope->counters = (struct counter_results){&counters.values[first], end - first};
    else
      drops_add(DROP_SERIES, end - first);
  }
}

static void add_waits(struct scopes *scopes, struct wait_results waits) {
  for (size_t i = 0; i < waits.count; i++) {
    struct scope_series *scope = get_scope(scopes, waits.values[i].scope);
    if (scope)
      scope->waits = &waits.values[i];
    else
      drops_add(DROP_SERIES, 1);
  }
}

static void add_bandwidth(struct scopes *scopes, struct bandwidth_results bandwidth) {
  for (size_t i = 0; i < bandwidth.count; i++) {
    struct scope_series *scope = get_scope(scopes, bandwidth.values[i].scope);
    if (scope)
      scope->bandwidth = &bandwidth.values[i];
    else
      drops_add(DROP_SERIES, DIRECTION_COUNT);
  }
}

void scopes_begin_interval(struct scopes *scopes, const struct interval *interval,
                           uint64_t now_ns) {
  struct scope_series *all = get_scope(scopes, (struct scope){.kind = SCOPE_ALL});
  if (all && interval->health.features[FEATURE_MEMLOADS].state == FEATURE_WORKING)
    add_main_sources(scopes, all);
  for (size_t i = 0; interval->cgroups && i < interval->cgroups->count; i++)
    if (!get_scope(scopes, (struct scope){SCOPE_CGROUP, 0, interval->cgroups->items[i].path}))
      drops_add(DROP_CGROUPS, 1);
  add_counters(scopes, interval->counters);
  add_bandwidth(scopes, interval->bandwidth);
  add_waits(scopes, interval->waits);
  if (interval->recording)
    add_latencies(scopes, &interval->recording->latencies, now_ns);
}

static void clear_scope(struct scope_series *scope, uint64_t now_ns) {
  size_t kept = 0;
  for (size_t i = 0; i < scope->latency_count; i++) {
    struct latency_series *series = &scope->latencies[i];
    if (series->kind == LATENCY_TASK && now_ns - series->last_sampled_ns > TASK_MEMORY_NS)
      continue;
    latency_series_end_interval(series);
    if (kept != i)
      scope->latencies[kept] = *series;
    kept++;
  }
  scope->latency_count = kept;
  scope->cgroup = NULL;
  scope->bandwidth = NULL;
  scope->waits = NULL;
  scope->counters = (struct counter_results){0};
}

void scopes_end_interval(struct scopes *scopes, uint64_t now_ns) {
  size_t kept = 0;
  scopes->outer_latency_count = 0;
  for (size_t i = 0; i < scopes->count; i++) {
    struct scope_series *scope = scopes->items[i];
    if (scope->kind == SCOPE_CGROUP && !scope->cgroup) {
      scope_series_destroy(scope);
      continue;
    }
    clear_scope(scope, now_ns);
    if (scope->kind != SCOPE_ALL)
      scopes->outer_latency_count += scope->latency_count;
    scopes->items[kept++] = scope;
  }
  scopes->count = kept;
}
