/* From a mapping of a process to the dso that its user may see, and to the runtimes in it. */
#pragma once

#include "stacks/processes.h"

struct mapped_code {
  struct dso *dso;      /* borrowed; the best there is for now, and NULL only without memory */
  uint64_t to_position; /* added to an address */
  bool awaited;         /* a better one may come, when the job `job` is delivered */
  uint64_t job;
};

struct mapped_code mapped_code_find(struct processes *processes, struct process *process,
                                    uint32_t tid, const struct mapping *mapping);

/* For when its mappings have changed: one of them may be the file that lists its compiled code. */
void mapped_code_note_jitdump(struct process *process);

/* Fills in `process->runtimes`. -EAGAIN until the job `*ret_job` is delivered. */
int mapped_code_find_runtimes(struct processes *processes, struct process *process, uint32_t tid,
                              uint64_t *ret_job);
/* The same for the newcomers that still run, so that their runtimes are ready by the first sample.
 * Those that have to wait stay listed. */
void mapped_code_meet_newcomers(struct processes *processes);
