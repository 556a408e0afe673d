/* Asks /proc what records have not told us of a process: its user, and its mappings if it was there
 * before they began or some were lost. Both calls return -EAGAIN until the answer is in, which is
 * when the job `process->read_job` is delivered. */
#pragma once

#include "stacks/processes.h"

/* Renews its mappings if that is due, and forgets a user that it no longer has. `in_doubt` says
 * that the process has run code outside every mapping that we know. */
int process_refresh(struct processes *processes, struct process *process, uint32_t tid,
                    bool in_doubt);

/* Fills in `process->user`. A sample is up to a second old, and by then its pid may be running sudo
 * or belong to a stranger. So the user counts only if the process, after that user was read, still
 * has the sampled `mapping`. -ESRCH if not. */
int process_find_user(struct processes *processes, struct process *process, uint32_t tid,
                      const struct mapping *mapping);
