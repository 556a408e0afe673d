/* The one door to perf_event_open. */
#pragma once

#include "base/problem.h"
#include "kernel/target.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

/* perf_open's errno for a cgroup hierarchy without the perf_event controller. perf_event_open
 * itself never gives this one. */
#define PERF_NO_CONTROLLER EMEDIUMTYPE

/* What to count, in perf_event_attr's terms. */
struct event_code {
  uint32_t type;
  uint64_t config, config1, config2;
  bool exclude_user, exclude_kernel, exclude_guest;
};

/* Where to count it. */
struct event_site {
  enum target_kind kind;
  int handle; /* a thread id, or a descriptor from cgroup_open; unused for the host */
  int cpu;    /* -1 follows a thread everywhere */
};

/* An attribute for `code` with all else zero. */
struct perf_event_attr perf_attr_for(const struct event_code *code);

/* Returns a close-on-exec descriptor above the low numbers, or a negative errno. A thread's event
 * is inherited by its children. Where we may watch user mode alone, sets `exclude_kernel` in
 * `attr` and does that; likewise `exclude_guest`. `leader_fd` is -1 for a group's leader. */
int perf_open(struct perf_event_attr *attr, const struct event_site *site, int leader_fd);

/* Whether this process has a CAP_* in effect. */
bool has_capability(unsigned capability);

/* Turns a failure to open the event called `event` into a reason and a remedy.
 * `descriptors_needed` is the caller's whole need, quoted when the limit is the cause. */
void perf_explain(int error, const char *event, enum target_kind kind, size_t descriptors_needed,
                  struct diagnosis *ret);
/* A need that no limit on descriptors would meet: a process has too many threads to sample. */
#define DESCRIPTORS_BEYOND_REACH SIZE_MAX

/* Gives `diagnosis` the remedy for a want of `needed` descriptors. */
void perf_advise_descriptors(size_t needed, struct diagnosis *diagnosis);
