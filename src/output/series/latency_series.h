/* The series of one latency histogram, and what they carry from one interval to the next. */
#pragma once

#include "latency/latencies.h"
#include "output/series/names.h"
#include "output/series/sender.h"

/* With `inf`. */
#define LATENCY_BOUNDS_MAX 31

struct latency_series {
  enum latency_kind kind; /* never LATENCY_MEMLOAD_CACHE, which rides on its load's series */
  char plugin_instance[SERIES_NAME_SIZE];
  bool has_buckets;
  bool counts_causes; /* the loads that missed the STLB or were locked */
  bool seen;          /* it has had samples */
  uint64_t last_sampled_ns;
  /* This interval's; NULL without samples. */
  const struct histogram *histogram, *cache_histogram;
  uint64_t in_bucket[LATENCY_BOUNDS_MAX];
  /* Since the start. */
  uint64_t up_to_bound[LATENCY_BOUNDS_MAX], sum;
};

/* False for a histogram that is not reported in that scope. */
bool latency_series_init(struct latency_series *series, enum latency_kind kind, const char *name,
                         enum scope_kind scope, const char *scope_name);
void latency_series_end_interval(struct latency_series *series);
/* False when the interval has given it one already. */
bool latency_series_take(struct latency_series *series, const struct latency *latency,
                         uint64_t now_ns);

/* Percentiles and counts. */
void latency_series_send_summary(const struct latency_series *series, struct sender *sender);
void latency_series_send_buckets(const struct latency_series *series, struct sender *sender);
