/* How much of an interval a scope was held back: the kernel's pressure stall information (PSI),
 * throttling by a CPU quota, and time stolen by a hypervisor. All are differences of totals, in
 * files that never block. */
#pragma once

#include "kernel/cgroups.h"
#include "kernel/target.h"

enum pressure_kind {
  PRESSURE_CPU_SOME,
  PRESSURE_MEMORY_SOME,
  PRESSURE_MEMORY_FULL,
  PRESSURE_IO_SOME,
  PRESSURE_IO_FULL,
  PRESSURE_THROTTLED,
  PRESSURE_STEAL,
  PRESSURE_COUNT,
};

/* The levels of the hierarchy, from a cgroup upwards, whose quotas are watched. */
#define QUOTA_LEVELS_MAX 8

/* Two running totals. The share is the growth of one over that of the other. */
struct running_share {
  bool known;
  uint64_t part, whole;
};

/* One scope's totals at one moment. All zero knows nothing. */
struct pressure {
  uint64_t cgroup_id; /* totals of different cgroups do not compare */
  struct running_share stalls[PRESSURE_THROTTLED];
  struct running_share quotas[QUOTA_LEVELS_MAX];
  uint64_t quota_id; /* of the cgroup where `quotas` start */
  struct running_share steal;
};

/* "cpu_some" and so on. */
const char *pressure_name(enum pressure_kind kind);

/* A process has no totals of its own, so a pid gets those of its cgroup. */
void pressure_read_target(const struct target *target, struct pressure *ret);
void pressure_read_cgroup(const char *path, struct pressure *ret);
/* In percent; NAN for what either reading lacks. */
void pressure_between(const struct pressure *before, const struct pressure *after,
                      double ret[PRESSURE_COUNT]);
