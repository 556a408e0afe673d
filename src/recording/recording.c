#include "recording/recording.h"

#include "base/array.h"
#include "base/drops.h"
#include "base/util.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Less than this between two intervals is a late read or a small correction. */
#define CLOCK_STEP_MIN_NS (30 * NS_PER_S)

int recording_create(size_t max_bytes, struct recording **ret) {
  struct recording *recording = calloc(1, sizeof *recording);
  if (!recording)
    return -ENOMEM;
  latencies_init(&recording->latencies, max_bytes);
  int error = profile_init(&recording->profile, max_bytes);
  if (error < 0) {
    recording_destroy(recording);
    return error;
  }
  *ret = recording;
  return 0;
}

void recording_destroy(struct recording *recording) {
  if (!recording)
    return;
  profile_deinit(&recording->profile);
  latencies_deinit(&recording->latencies);
  free(recording->counters);
  free(recording);
}

size_t recording_bytes(const struct recording *recording) {
  return sizeof *recording + profile_bytes(&recording->profile) +
         intern_bytes(&recording->latencies.entries) +
         recording->counter_capacity * sizeof *recording->counters;
}

uint64_t recording_measured_ns(const struct recording *recording) {
  if (!recording->start_ns || recording->end_ns <= recording->start_ns)
    return 0;
  uint64_t span_ns = recording->end_ns - recording->start_ns;
  return span_ns - SMALLER(recording->gap_ns, span_ns);
}

/* The count of counters when there is no such one. */
static size_t counter_index(const struct recording *recording, enum counter_family family,
                            const char *name) {
  size_t i = 0;
  while (i < recording->counter_count && (recording->counters[i].family != family ||
                                          strcmp(recording->counters[i].name, name) != 0))
    i++;
  return i;
}

void recording_add_counter(struct recording *recording, const struct recorded_counter *counter) {
  size_t i = counter_index(recording, counter->family, counter->name);
  if (i < recording->counter_count) {
    recording->counters[i].sum += counter->sum;
    recording->counters[i].weight += counter->weight;
    return;
  }
  if (i == RECORDING_COUNTERS_MAX ||
      array_reserve(&recording->counters, &recording->counter_capacity, i + 1, sizeof *counter) <
          0) {
    drops_add(DROP_UNRECORDED_COUNTERS, 1);
    return;
  }
  recording->counters[recording->counter_count++] = *counter;
}

void recording_add_counters(struct recording *recording, struct counter_results results) {
  double cycles = counter_results_find(results, COUNTER_EVENT, "unhalted_cycles", 1);
  double slots = counter_results_find(results, COUNTER_EVENT, "slots", cycles);
  for (size_t i = 0; i < results.count; i++) {
    const struct counter_value *value = &results.values[i];
    if (value->scope.kind != SCOPE_ALL || value->family == COUNTER_METRIC)
      continue;
    struct recorded_counter counter = {.family = value->family, .weight = 1};
    if (value->family == COUNTER_TOPDOWN_L3 || value->family == COUNTER_FRONTEND)
      counter.weight = cycles;
    else if (value->family != COUNTER_EVENT)
      counter.weight = slots;
    counter.sum = value->value * counter.weight;
    if (snprintf(counter.name, sizeof counter.name, "%s", value->name) < (int)sizeof counter.name)
      recording_add_counter(recording, &counter);
    else
      drops_add(DROP_UNRECORDED_COUNTERS, 1);
  }
}

bool recording_counter(const struct recording *recording, enum counter_family family,
                       const char *name, double *ret) {
  size_t i = counter_index(recording, family, name);
  if (i == recording->counter_count || !(recording->counters[i].weight > 0))
    return false;
  *ret = recording->counters[i].sum / (family == COUNTER_EVENT ? 1 : recording->counters[i].weight);
  return true;
}

double recording_counter_weight(const struct recording *recording, enum counter_family family,
                                const char *name) {
  size_t i = counter_index(recording, family, name);
  return i < recording->counter_count ? recording->counters[i].weight : 0;
}

bool recording_has_room(const struct recording *into, const struct recording *from) {
  return intern_has_room(&into->profile.texts, &from->profile.texts) &&
         intern_has_room(&into->profile.frames, &from->profile.frames) &&
         intern_has_room(&into->profile.stacks, &from->profile.stacks) &&
         intern_has_room(&into->latencies.entries, &from->latencies.entries);
}

void recording_merge(struct recording *into, const struct recording *from) {
  if (from->memload_period && (!into->memload_period || from->end_ns >= into->end_ns)) {
    into->memload_threshold_cycles = from->memload_threshold_cycles;
    into->memload_period = from->memload_period;
  }
  if (from->start_ns && (!into->start_ns || from->start_ns < into->start_ns))
    into->start_ns = from->start_ns;
  into->end_ns = LARGER(into->end_ns, from->end_ns);
  if (!into->host[0])
    memcpy(into->host, from->host, sizeof into->host);
  into->gap_ns += from->gap_ns;
  into->overlap_ns += from->overlap_ns;
  into->samples += from->samples;
  into->lost += from->lost;
  into->max_slowdown = LARGER(into->max_slowdown, from->max_slowdown);
  profile_merge(&into->profile, &from->profile);
  latencies_merge(&into->latencies, &from->latencies);
  for (size_t i = 0; i < from->counter_count; i++)
    recording_add_counter(into, &from->counters[i]);
}

bool recording_continues(const struct recording *earlier, const struct recording *next) {
  if (!earlier->end_ns || !next->end_ns)
    return true;
  uint64_t distance_ns =
      LARGER(earlier->end_ns, next->start_ns) - SMALLER(earlier->end_ns, next->start_ns);
  return distance_ns < CLOCK_STEP_MIN_NS;
}

void recording_append(struct recording *into, const struct recording *next) {
  if (!recording_continues(into, next)) {
    uint64_t span_ns = into->end_ns - into->start_ns;
    into->end_ns = next->start_ns;
    into->start_ns = into->end_ns - SMALLER(span_ns, into->end_ns);
  }
  recording_merge(into, next);
}
