/* Turns records, in time order, into named call stacks, in two stages.
 *
 * Capture happens for each sample. The process table (processes.h) says which file holds each
 * address, the unwinder (unwinder.h) steps by that file's rows, and the stack is counted as a list
 * of locations (locations.h, captured.h). Naming happens once an interval: the symbolizer is
 * asked about the locations that are new (naming.h), and the stacks move into a profile.
 *
 * One thread at a time uses it. Whatever can block is a job for a worker, and a sample that needs
 * one waits in a bounded queue meanwhile (waiting.h). */
#pragma once

#include "base/problem.h"
#include "profile/profile.h"
#include "samples/record.h"

struct stacks_options {
  size_t max_bytes; /* for everything kept between samples, the symbolizer's tables included */
  bool use_workers; /* without them, jobs are done at once in the calling thread */
  /* The records come from a file: its pids mean nothing here, and only a file or kernel whose
   * build-id agrees may give names. */
  bool recorded;
  /* Asked about each recorded process that runs JIT code. Without it, none has names for that. */
  bool (*may_read_jit_listing)(uint32_t pid, void *context);
  void *context;
  bool own_processes; /* they are the caller's own, so files are read with the caller's rights */
  bool read_runtimes; /* their memory may be read, for the frames of Java and Python */
  bool foreign_architecture; /* its registers are not this machine's */
};

/* How to count one sample. The strings are copied, and all but `event` may be NULL. */
struct sample_labels {
  const char *event;
  enum profile_unit unit;
  uint64_t weight;
  uint64_t time_ns;
  const char *cgroup, *task, *thread;
  /* Names of frames inside the sampled one, innermost first, then NULL. */
  const char *const *innermost;
  const char *outermost; /* the name of a frame outside all the others */
  uint64_t keep_as;      /* a key for stacks_add_weight, or 0 */
};

struct runtime_kind;
struct stacks;
struct symbolizer;

int stacks_create(const struct stacks_options *options, struct stacks **ret);
/* Waits that long for jobs, and then leaves them behind. Accepts NULL. */
void stacks_destroy(struct stacks *stacks, uint64_t timeout_ns);

/* The sample_regs_user that unwinding needs on this architecture. */
uint64_t stacks_register_mask(void);

/* The live records that follow, up to the next call, have all happened by now. */
void stacks_begin_batch(struct stacks *stacks);
/* Follows mappings, names, forks, exits and losses; ignores other kinds. */
void stacks_note(struct stacks *stacks, const struct record *record);
/* Events were reopened, so records may be missing although no loss was reported. */
void stacks_note_gap(struct stacks *stacks);

/* In these calls `profile` is the one being filled. It may get stacks early, when tables fill. */
void stacks_add(struct stacks *stacks, const struct sample *sample,
                const struct sample_labels *labels, struct profile *profile);
/* Counts one more sample, with these labels, for the stack that was last taken with the same
 * `keep_as`. -ENOENT if that stack was not whole, is still waiting, or has been forgotten. */
int stacks_add_weight(struct stacks *stacks, const struct sample_labels *labels,
                      struct profile *profile);

/* With workers: readable when stacks_service has something to do. */
int stacks_fd(const struct stacks *stacks);
/* Delivers jobs, and counts the samples that waited for them or have waited too long. Also call it
 * after each batch of live records. */
void stacks_service(struct stacks *stacks, struct profile *profile);
/* Names the stacks counted so far, and moves them into the profile. Those whose files or names take
 * longer than `timeout_ns` stay for the next time. */
void stacks_flush(struct stacks *stacks, struct profile *profile, uint64_t timeout_ns);
/* The same for every sample, after waiting up to `timeout_ns` for the jobs. */
void stacks_finish(struct stacks *stacks, struct profile *profile, uint64_t timeout_ns);

struct stacks_health {
  struct diagnosis symbolizer;
  size_t bytes;
  uint64_t longest_job_ns;     /* of those that are running */
  double named_frames_percent; /* since the last call; NAN with no frames */
};

/* Also starts the symbolizer if it is not running. */
void stacks_check_health(struct stacks *stacks, struct stacks_health *ret);
size_t stacks_bytes(const struct stacks *stacks);
/* Of the workers and the symbolizer. */
uint64_t stacks_cpu_ns(const struct stacks *stacks);
/* Borrowed, for other questions about files. */
struct symbolizer *stacks_symbolizer(const struct stacks *stacks);
/* What the processes of that kind share, borrowed. NULL without `read_runtimes`. */
void *stacks_runtime(const struct stacks *stacks, const struct runtime_kind *kind);
