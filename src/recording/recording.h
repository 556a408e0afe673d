/* Everything measured over one span of time: an interval, a snapshot, a range of snapshots or a
 * perf.data file. Recordings merge, and every report is made from one. */
#pragma once

#include "base/clock.h"
#include "counters/event_name.h"
#include "counters/results.h"
#include "latency/latencies.h"
#include "profile/profile.h"

/* The configuration allows 64 groups of 16 events, beside our own. */
#define RECORDING_COUNTERS_MAX 2048

/* The times of one daemon's consecutive recordings meet to within this, in any stored snapshot. */
#define RECORDING_SEAM_NS (2 * NS_PER_S)

/* A counter value of the whole target, in a form that adds up. For an event, `sum` is its count;
 * for the rest, sum / weight is the mean, weighted by slots or cycles where those are known. */
struct recorded_counter {
  enum counter_family family;
  char name[EVENT_NAME_MAX + 1];
  double sum, weight;
};

struct recording {
  uint64_t start_ns, end_ns; /* wall clock; both 0 when unknown */
  uint64_t gap_ns;           /* time between those two in which nothing was measured */
  uint64_t overlap_ns;       /* time that was measured again on the same host */
  char host[128];
  uint64_t samples; /* sample records of any event */
  uint64_t lost;
  uint64_t memload_threshold_cycles, memload_period; /* the latest; 0 when unknown */
  double max_slowdown; /* by how many times MaxCpuPercent slowed sampling; up to 1 for never */
  struct profile profile;
  struct latencies latencies;
  struct recorded_counter *counters;
  size_t counter_count, counter_capacity;
};

/* `max_bytes` caps the profile, and the histograms as well. */
int recording_create(size_t max_bytes, struct recording **ret);
void recording_destroy(struct recording *recording);
size_t recording_bytes(const struct recording *recording);

/* Its span less its gaps; 0 when unknown. */
uint64_t recording_measured_ns(const struct recording *recording);

/* Keeps top-down, frontend causes and events of scope all. */
void recording_add_counters(struct recording *recording, struct counter_results results);
/* One that finds no room is counted as a drop. */
void recording_add_counter(struct recording *recording, const struct recorded_counter *counter);
/* An event's count or another value's mean. False when it was not measured. */
bool recording_counter(const struct recording *recording, enum counter_family family,
                       const char *name, double *ret);
/* What a mean rests on; 0 when it was not measured. */
double recording_counter_weight(const struct recording *recording, enum counter_family family,
                                const char *name);
/* Whether merging is sure to lose no stack and no histogram to the caps of `into`. */
bool recording_has_room(const struct recording *into, const struct recording *from);
void recording_merge(struct recording *into, const struct recording *from);

/* Whether `next` begins about where `earlier` ends. It does not after a step of the wall clock. */
bool recording_continues(const struct recording *earlier, const struct recording *next);
/* Merges the interval that followed. If the wall clock has stepped, `into` moves to the new time,
 * so that its span stays as long as what was measured. */
void recording_append(struct recording *into, const struct recording *next);
