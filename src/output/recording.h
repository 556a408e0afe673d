/* Everything measured over one span of time: an interval, a snapshot, a range of snapshots or a
 * perf.data file. Recordings merge, and every report is made from one. */
#pragma once

#include "counters/results.h"
#include "latency/latencies.h"
#include "stacks/profile.h"

#define RECORDING_COUNTERS_MAX 64

/* A counter value of the whole target, in a form that adds up. For an event, `sum` is its count;
 * for the rest, sum / weight is the mean, weighted by slots or cycles where those are known. */
struct recorded_counter {
  enum counter_family family;
  char name[64];
  double sum, weight;
};

struct recording {
  uint64_t start_ns, end_ns; /* wall clock; both 0 when unknown */
  char host[128];
  uint64_t samples; /* sample records of any event */
  uint64_t lost;
  uint64_t memload_threshold_cycles, memload_period; /* the latest; 0 when unknown */
  struct profile profile;
  struct latencies latencies;
  struct recorded_counter counters[RECORDING_COUNTERS_MAX];
  size_t counter_count;
};

/* `max_bytes` caps the profile, and the histograms as well. */
int recording_create(size_t max_bytes, struct recording **ret);
void recording_destroy(struct recording *recording);
size_t recording_bytes(const struct recording *recording);

/* Keeps top-down, frontend causes and events of scope all. */
void recording_add_counters(struct recording *recording, struct counter_results results);
void recording_add_counter(struct recording *recording, const struct recorded_counter *counter);
/* An event's count or another value's mean. False when it was not measured. */
bool recording_counter(const struct recording *recording, enum counter_family family,
                       const char *name, double *ret);
/* Whether merging is sure to lose no stack and no histogram to the caps of `into`. */
bool recording_has_room(const struct recording *into, const struct recording *from);
void recording_merge(struct recording *into, const struct recording *from);
