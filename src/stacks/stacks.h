/* Turns records, in time order, into named call stacks. One thread at a time uses it; files are
 * read on a worker, and a sample that needs one waits in a bounded queue meanwhile. */
#pragma once

#include "base/problem.h"
#include "base/worker.h"
#include "samples/record.h"
#include "stacks/profile.h"

struct stacks_options {
  size_t max_bytes;      /* for everything kept between samples */
  struct worker *worker; /* for our use alone; NULL reads files at once, in the calling thread */
  /* The records come from a file: its pids mean nothing here, and only a file or kernel whose
   * build-id agrees may give names. */
  bool recorded;
  /* The processes are the caller's own, so one that has gone keeps the caller's rights. */
  bool own_processes;
  bool foreign_architecture; /* its registers are not this machine's */
};

/* How to count one sample. The strings are copied; `cgroup` and `task` may be NULL. */
struct sample_tally {
  const char *event;
  enum profile_unit unit;
  uint64_t weight;
  const char *cgroup, *task;
};

struct stacks;

int stacks_create(const struct stacks_options *options, struct stacks **ret);
/* The worker may still be running a job. */
void stacks_destroy(struct stacks *stacks);

/* The sample_regs_user that unwinding needs on this architecture. */
uint64_t stacks_register_mask(void);

/* The live records that follow, up to the next call, have all happened by now. */
void stacks_begin_batch(struct stacks *stacks);
/* Follows mappings, names, forks, exits and losses; ignores other kinds. */
void stacks_note(struct stacks *stacks, const struct record *record);
/* Events were reopened, so records may be missing although no loss was reported. */
void stacks_note_gap(struct stacks *stacks);
void stacks_add(struct stacks *stacks, const struct sample *sample,
                const struct sample_tally *tally, struct profile *profile);

/* Collects the worker's results, adds the samples that waited for them or have waited too long,
 * and evicts. Call after each batch of live records and when the worker's descriptor is readable.
 * With `finish`, no sample is left waiting. */
void stacks_service(struct stacks *stacks, struct profile *profile, bool finish);
size_t stacks_waiting(const struct stacks *stacks);
size_t stacks_bytes(const struct stacks *stacks);
