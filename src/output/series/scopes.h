/* An interval's results sorted by scope, beside what each scope remembers of earlier ones. */
#pragma once

#include "config/options.h"
#include "output/series/latency_series.h"
#include "output/series/stack_series.h"
#include "recording/interval.h"

/* Histograms that are remembered: of scope all, and of all other scopes together. */
#define SCOPES_LATENCIES_MAX 4096
/* The configured stack events, the leaves of load samples, and waits. */
#define SERIES_EVENTS_MAX (STACK_EVENTS_MAX + 2)

struct scope_series {
  enum scope_kind kind;
  int number;
  char name[SCOPE_NAME_SIZE];
  /* This interval's. A cgroup without a path has gone, and is sent for the last time. */
  const char *cgroup;
  struct counter_results counters;
  const struct bandwidth_value *bandwidth; /* NULL for none */
  const struct wait_values *waits;         /* NULL for none */
  double java_lock_threads;         /* the part of its `lock` that only stacks show to be `mutex` */
  struct latency_series *latencies; /* in order of kind and name */
  size_t latency_count, latency_capacity;
  struct stack_series stacks[SERIES_EVENTS_MAX];
};

/* In the order of enum scope_kind, then by number or name. All zero is empty. */
struct scopes {
  struct scope_series **items;
  size_t count, capacity;
  size_t outer_latency_count; /* outside scope all */
};

void scopes_deinit(struct scopes *scopes);
size_t scopes_bytes(const struct scopes *scopes);

/* The scopes point into `interval` until scopes_end_interval. What does not fit is counted. */
void scopes_begin_interval(struct scopes *scopes, const struct interval *interval, uint64_t now_ns);
/* Forgets the cgroups that have gone, and the tasks that have not run for a day. */
void scopes_end_interval(struct scopes *scopes, uint64_t now_ns);
