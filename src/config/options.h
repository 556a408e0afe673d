/* Every setting, as docs/configuration.md describes them. */
#pragma once

#include "counters/options.h"
#include "kernel/cpus.h"
#include "kernel/target.h"
#include "tasks/tasks.h"
#include "waits/options.h"

#define STACK_EVENTS_MAX 8
/* With the rest of a sample, it must fit in a record of 64 KiB. */
#define STACK_SIZE_MAX 61440

/* MaxNewNamesPerDay when it is not set. */
#define NEW_NAMES_BY_SCOPES UINT64_MAX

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
  bool runtimes;             /* whether the memory of processes may be read */
  uint64_t top;
  uint64_t max_new_names_per_day; /* or NEW_NAMES_BY_SCOPES */
};

struct snapshot_options {
  char *directory; /* empty for none */
  size_t max_mib;
};

struct options {
  const char *hostname; /* borrowed from collectd; NULL for the kernel's */
  struct target target;
  struct cpu_list cpus; /* empty for the default */
  struct string_list cgroup_globs;
  uint64_t max_cgroups;
  uint64_t max_series;
  double max_cpu_percent;
  uint64_t max_memory_mib;
  bool debug;
  struct snapshot_options snapshots;
  struct counter_options counters; /* ReportBySocket and ReportByCpu apply to loads too */
  struct memload_options memloads;
  bool bandwidth;
  bool probe;
  struct stack_options stacks;
  struct wait_options waits;
  struct task_options tasks;
  bool tasks_enable_given; /* so a later <Tasks> block does not turn them back on */
};

/* Sets the defaults. Every string in it but the host name is on the heap and its own. */
int options_init(struct options *options);
void options_deinit(struct options *options);
