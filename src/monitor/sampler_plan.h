/* What to ask of the kernel for each kind of sampler: which fields, how often, and in how large a
 * ring. Nothing here opens an event. */
#pragma once

#include "config/options.h"
#include "counters/catalog.h"

enum sampler_kind {
  SAMPLER_PROCESSES, /* mappings, names, forks and exits, which give addresses their meaning */
  SAMPLER_CPU,       /* stacks by CPU time */
  SAMPLER_EVENT,     /* stacks by any other event */
  SAMPLER_LOADS,     /* load latency */
};

/* What all samplers go by. */
struct sampler_plan {
  const struct options *options;
  const struct target *target;
  struct catalog *catalog;
  uint64_t target_identity;
  struct cpu_list cpus;
  size_t stack_sampler_count;
  /* For a process: what all samplers together take for a thread, and how many threads that allows.
   */
  size_t descriptors_per_thread, threads_with_descriptors;
  double slowdown;   /* by which MaxCpuPercent lengthens every period */
  bool cpu_by_clock; /* even where cycles could be sampled */
  bool pinned;       /* hardware events, which otherwise yield to those of a running daemon */
  int epoll_fd;      /* becomes readable as rings fill */
};

static inline bool sampler_kind_has_stacks(enum sampler_kind kind) {
  return kind == SAMPLER_CPU || kind == SAMPLER_EVENT;
}

bool event_is_memloads(const char *name);

/* Stacks a second of one busy CPU, before any slowdown. */
double planned_stack_frequency(const struct sampler_plan *plan);
/* Samples a second of all CPUs together, before any slowdown. */
double planned_sample_rate(const struct sampler_plan *plan, enum sampler_kind kind);

/* The period to begin with while an event's rate is unknown, and the shortest ever to use. */
struct period_range {
  uint64_t first, least;
};
struct period_range planned_periods(const struct sampler_plan *plan, enum sampler_kind kind,
                                    const char *name, const struct sampling_event *event);

/* All but the period, and the event's code and precision, which may differ from CPU to CPU. */
struct perf_event_attr planned_attr(const struct sampler_plan *plan, enum sampler_kind kind,
                                    const char *name, const struct sampling_event *event);

/* Rings shrink towards `least` where locked memory is short. `wanted` is below it when the rings of
 * so many CPUs do not fit at all. */
struct ring_sizes {
  size_t wanted, least;
};
struct ring_sizes planned_ring_sizes(const struct sampler_plan *plan, enum sampler_kind kind,
                                     size_t ring_count);
/* The longest that a stack sample can be. */
size_t planned_stack_sample_bytes(const struct sampler_plan *plan);
