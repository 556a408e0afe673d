/* Why the target waits, with no need of a PMU. Pressure is read from the kernel's totals at the end
 * of each interval. Threads are watched by an observer (observer.h), which is replaced if it hangs.
 * One thread reads the results, and another may take the samples. */
#pragma once

#include "waits/options.h"
#include "waits/results.h"
#include "waits/wait_sample.h"

/* The pointers outlive the waits. */
struct wait_setting {
  const struct wait_options *options;
  const struct target *target;
  int cpu_count;
  size_t stack_size; /* 0 for no wait stacks */
  double max_cpu_percent;
  size_t max_bytes;
};

struct wait_report {
  struct wait_results results; /* last until the next read */
  struct diagnosis diagnosis;
  size_t bytes;
};

struct waits;

int waits_create(const struct wait_setting *setting, struct waits **ret);
/* Leaves the observer behind if it is still busy after `timeout_ns`. Accepts NULL. */
void waits_destroy(struct waits *waits, uint64_t timeout_ns);

/* Ends an interval, or with the first call begins one. */
void waits_read(struct waits *waits, const struct cgroup_list *scopes, struct wait_report *ret);

/* What waits_read would say, found without reading any registers or memory. */
void waits_diagnose(const struct wait_setting *setting, struct diagnosis *ret);

/* The rest is for the thread that takes the samples. */

/* Whether there will be any samples. */
bool waits_have_stacks(const struct waits *waits);
/* An eventfd that is readable when samples pile up. Whoever takes them resets it. */
int waits_fd(const struct waits *waits);
/* The oldest sample, if it was taken by `time_ns`, or else NULL. It is the caller's. */
struct wait_sample *waits_take_sample(struct waits *waits, uint64_t time_ns);
/* Used so far by the observers. */
uint64_t waits_cpu_ns(struct waits *waits);
/* The part of it that went into censuses, which a slowdown does not reduce. */
uint64_t waits_census_cpu_ns(struct waits *waits);
/* Makes looks rarer by this factor, to keep the CPU budget. */
void waits_set_slowdown(struct waits *waits, double slowdown);
