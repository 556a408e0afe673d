/* Where records in time order become a recording, whether they come from live rings or from a
 * perf.data file. One thread at a time uses it. */
#pragma once

#include "kernel/cgroups.h"
#include "output/recording.h"
#include "stacks/stacks.h"
#include "tasks/tasks.h"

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
/* Records about processes are missing. */
void analysis_note_gap(struct analysis *analysis);

/* The recording being filled, for the caller to add to. */
struct recording *analysis_recording(struct analysis *analysis);
/* Hands that recording over and starts an empty one. On failure it goes on filling the old. */
int analysis_take(struct analysis *analysis, struct recording **ret);
