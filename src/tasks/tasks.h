/* The daemon's side of ITT task latency.
 *
 * An instrumented process connects to our socket once, and hands over shared memory (region.h).
 * From then on it writes there without a system call. Once an interval we take its histograms.
 * For each sample we look in its thread's recent history, to learn which task was open. Nothing
 * in that memory is trusted. One thread at a time uses it, and no stranger can make a call wait. */
#pragma once

#include "base/problem.h"
#include "kernel/cgroups.h"
#include "kernel/target.h"
#include "latency/latencies.h"
#include "tasks/region.h"

struct task_options {
  bool enable;
  char *socket;
  double slow_ms;
  /* Only one command is told of it, so whoever connects is within the target. */
  bool private_socket;
};

struct tasks;

/* Starts listening, and fills `ret_diagnosis` either way. Only processes within `target` are
 * measured. `options` and `target` outlive the result. */
int tasks_create(const struct task_options *options, const struct target *target,
                 struct tasks **ret, struct diagnosis *ret_diagnosis);
/* Accepts NULL. Tasks not yet collected stay with their processes, for the next daemon. */
void tasks_destroy(struct tasks *tasks);

/* Ask after tasks_collect, which listens anew if the socket has been removed. */
const struct diagnosis *tasks_diagnosis(const struct tasks *tasks);

/* Readable when tasks_service has work. */
int tasks_fd(const struct tasks *tasks);
/* Does a bounded amount of work. Call when the descriptor is readable, and before each batch of
 * tasks_running_at. */
void tasks_service(struct tasks *tasks);

/* How long a sample may wait for tasks_running_at before the clients' history is overwritten. */
#define TASKS_JOIN_WITHIN_MS 100

/* The name of the task that a thread was in at a time of CLOCK_MONOTONIC, or NULL. The ids are
 * those of our own pid namespace. The name lasts until the next call. */
const char *tasks_running_at(struct tasks *tasks, uint32_t pid, uint32_t tid, uint64_t time_ns);

/* Adds the tasks that ended since the last call, for the whole target and for each of `scopes`
 * that holds their process. */
void tasks_collect(struct tasks *tasks, const struct cgroup_list *scopes, struct latencies *into);
size_t tasks_bytes(const struct tasks *tasks);
