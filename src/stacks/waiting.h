/* Samples that cannot be unwound until a job has been delivered. Each is a copy, together with all
 * that it refers to as it was when the sample was taken. */
#pragma once

#include "stacks/processes.h"
#include "stacks/stacks.h"

#define INNERMOST_NAMES_MAX 4

/* A sample on its way to being counted. */
struct pending_sample {
  struct sample sample;
  struct sample_labels labels;
  struct process *process; /* may be NULL */
  struct address_space *space;
  bool needs_refresh; /* and so takes the process's space when that is in */
  uint64_t awaited_job;
  void *runtime_memos[RUNTIME_KINDS_MAX];
};

struct waiting_sample {
  STAILQ_ENTRY(waiting_sample) next;
  struct pending_sample pending;
  uint64_t since_ns;
  size_t size;
  const char *innermost[INNERMOST_NAMES_MAX + 1];
  uint64_t copies[];
};

struct waiting_samples {
  struct processes *processes;
  STAILQ_HEAD(, waiting_sample) queue;
  size_t count, bytes, max_bytes;
};

void waiting_samples_init(struct waiting_samples *waiting, struct processes *processes,
                          size_t max_bytes);
void waiting_samples_deinit(struct waiting_samples *waiting);

/* On success it has taken the runtimes' memos. -ENOSPC at the cap. */
int waiting_samples_add(struct waiting_samples *waiting, const struct pending_sample *pending,
                        uint64_t now_ns);

/* Returns whether the sample is done with. */
typedef bool waiting_sample_handler(struct waiting_sample *sample, void *context);

void waiting_samples_retry(struct waiting_samples *waiting, waiting_sample_handler *handle,
                           void *context);

void pending_sample_forget_memos(struct pending_sample *pending);
