/* Every setting, as docs/configuration.md describes them. */
#pragma once

#include "counters/options.h"
#include "kernel/cpus.h"
#include "kernel/target.h"
#include "tasks/tasks.h"

#define STACK_EVENTS_MAX 8
/* With the rest of a sample, it must fit in a record of 64 KiB. */
#define STACK_SIZE_MAX 61440

struct memload_options {
  bool enable;
  uint64_t threshold_cycles;
  uint64_t period; /* 0 fits it to the CPU budget */
  uint64_t slow_cycles;
};

struct stack_options {
  bool enable;
  struct string_list events; /* none means "cpu" */
  uint64_t frequency;        /* 0 chooses by the number of CPUs */
  uint64_t stack_size;       /* a multiple of 8 */
  uint64_t top;
  uint64_t max_new_names_per_day;
};

struct snapshot_options {
  char *directory; /* empty for none */
  size_t max_mib;
};

struct options {
  struct target target;
  struct cpu_list cpus; /* empty for the default */
  struct string_list cgroup_globs;
  uint64_t max_cgroups;
  uint64_t max_series;
  double max_cpu_percent;
  uint64_t max_memory_mib;
  struct snapshot_options snapshots;
  struct counter_options counters; /* ReportBySocket and ReportByCpu apply to loads too */
  struct memload_options memloads;
  bool probe;
  struct stack_options stacks;
  struct task_options tasks;
  bool tasks_enable_given; /* so a later <Tasks> block does not turn them back on */
};

/* Sets the defaults. Every string in it is on the heap and its own. */
int options_init(struct options *options);
void options_deinit(struct options *options);
