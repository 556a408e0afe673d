/* Has a process surveyed: to see whose it is, or because the records have not told us all of its
 * mappings, since it was there before they began or some were lost. */
#pragma once

#include "stacks/processes.h"

/* Renews the process's sighting, and returns -EAGAIN until that is in. */
int process_survey(struct processes *processes, struct process *process, uint32_t tid);

/* Renews its mappings too if that is due, and returns -EAGAIN until it is in. `in_doubt` says that
 * the process has run code outside every mapping that we know. */
int process_refresh(struct processes *processes, struct process *process, uint32_t tid,
                    bool in_doubt);
