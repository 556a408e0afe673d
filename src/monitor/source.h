/* One stream of live records: which event feeds it, what its samples hold and how often they
 * come. */
#pragma once

#include "config/options.h"
#include "counters/catalog.h"
#include "kernel/sampler.h"
#include "monitor/analysis.h"
#include "monitor/pace.h"

enum source_kind {
  SOURCE_PROCESSES, /* mappings, names, forks and exits, which give addresses their meaning */
  SOURCE_CPU,       /* stacks by CPU time */
  SOURCE_EVENT,     /* stacks by any other event */
  SOURCE_LOADS,     /* load latency */
};

/* What all sources share. */
struct source_setting {
  const struct options *options;
  const struct target *target;
  struct catalog *catalog;
  struct cpu_list cpus;
  size_t stack_source_count;
  double slowdown;
  bool pmu_crowded;
  int epoll_fd;
};

struct source {
  enum source_kind kind;
  const char *event;
  struct stream stream;
  struct sampler sampler;
  struct pacer pacer;        /* for loads and other events */
  double ns_per_period_unit; /* for CPU time: the cycle time that the period was chosen with */
  struct diagnosis diagnosis;
};

/* `event` outlives the source. */
void source_init(struct source *source, enum source_kind kind, const char *event,
                 const struct options *options);
bool source_is_open(const struct source *source);

/* Opens it disabled, or leaves it closed; the diagnosis says which. Close it by its sampler. */
void source_open(struct source *source, const struct source_setting *setting);
/* The period that it should have now. */
uint64_t source_fit_period(struct source *source, const struct source_setting *setting);
