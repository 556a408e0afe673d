/* Where records in time order become a recording, whether they come from live rings or from a
 * perf.data file.
 *
 * Records about processes keep the mappings up to date. A sample gets its weight from its
 * stream, and then its cgroup, thread and task. Its latency, if it has one, goes into a
 * histogram, and its stack goes to stacks/stacks.h. One thread at a time uses it. */
#pragma once

#include "kernel/cgroups.h"
#include "recording/recording.h"
#include "runtimes/python/copier.h"
#include "stacks/stacks.h"
#include "tasks/tasks.h"
#include "waits/wait_sample.h"

/* What the samples of one event mean. */
struct stream {
  const char *stack_event; /* the profile event that they add to, or NULL for none */
  /* A sample weighs its period; in PROFILE_CYCLES, its period times its load's latency. */
  enum profile_unit unit;
  double ns_per_count; /* with PROFILE_NANOSECONDS: 1 for a clock, the cycle time for cycles */
  bool loads;          /* they add to the load latency histograms */
};

struct analysis_options {
  struct stacks *stacks; /* borrowed; NULL when no stream has stacks */
  size_t recording_max_bytes;
  uint64_t slow_cycles;
  bool recorded; /* the records come from a file, so their threads and cgroups are not ours */
  bool by_socket, by_cpu; /* of this machine */
};

struct analysis;

int analysis_create(const struct analysis_options *options, struct analysis **ret);
void analysis_destroy(struct analysis *analysis);

/* From now on samples are joined to these tasks, which are borrowed. */
void analysis_set_tasks(struct analysis *analysis, struct tasks *tasks);
/* The Cgroup scopes from now on; they are copied. */
int analysis_set_cgroups(struct analysis *analysis, const struct cgroup_list *scopes);
const struct cgroup_list *analysis_cgroups(const struct analysis *analysis);
/* Before each reading of the rings. */
void analysis_begin_batch(struct analysis *analysis);
/* `stream` matters for samples alone. */
void analysis_add(struct analysis *analysis, const struct stream *stream,
                  const struct record *record);
/* Needs stacks. It takes its place among the records by its time. `copier`, which may be NULL,
 * passes its Python frames to the unwinder. */
void analysis_add_wait(struct analysis *analysis, const struct wait_sample *wait,
                       struct copier *copier);
/* Records about processes are missing. */
void analysis_note_gap(struct analysis *analysis);

/* The recording being filled, for the caller to add to. */
struct recording *analysis_recording(struct analysis *analysis);
/* Hands that recording over and starts an empty one. On failure it goes on filling the old. */
int analysis_take(struct analysis *analysis, struct recording **ret);
