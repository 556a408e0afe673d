/* What is measured: the host, one cgroup, or one process with its threads and children. */
#pragma once

#include "base/problem.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* PROC_PID_INIT_INO, from linux/proc_ns.h. */
#define HOST_PID_NAMESPACE_INODE 0xEFFFFFFCU

enum target_kind { TARGET_HOST, TARGET_CGROUP, TARGET_PID };

struct target {
  enum target_kind kind;
  char *cgroup; /* relative to the v2 mount */
  pid_t pid;
  bool own; /* we started it for the user who runs us, so its files hide nothing from that user */
  bool pinned;
  uint64_t start_time; /* of the pinned process */
};

/* Ties a pid to the process that has it now, so that a later owner is never measured instead. */
void target_pin(struct target *target);

/* A number that changes when the target is replaced: a cgroup's id or a process's start time.
 * When the target is missing, returns a negative errno and says so in `why`. */
int target_identify(const struct target *target, uint64_t *ret, struct diagnosis *why);

/* Whether it may hold processes that have no pid in our namespace. */
bool target_may_be_out_of_sight(const struct target *target);

/* The caller frees `*ret`. */
int target_list_processes(const struct target *target, pid_t **ret, size_t *ret_count);
/* The threads of `pid` and of all its descendants. The caller frees `*ret`. */
int target_list_threads(pid_t pid, pid_t **ret, size_t *ret_count);
