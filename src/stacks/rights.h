/* Whose rights a sample gets. Records name no user, and /proc is asked up to a second later, when
 * the process may have changed its user, run another program or left its pid to a stranger. */
#pragma once

#include "stacks/processes.h"

/* The user last found: good enough to open files with, and for names that are not confidential. */
const struct owner *rights_owner(struct processes *processes, struct process *process);
/* Brings that user up to date with the batch in hand, unless the process has gone. */
void rights_renew(struct processes *processes, struct process *process);

/* Whether that user, renewed, is the one who runs the code at `address` in `mapping`: 0 if so,
 * -EAGAIN until a survey is in, and another error if it cannot be shown. */
int rights_confirm(struct processes *processes, struct process *process, uint32_t tid,
                   const struct mapping *mapping, uint64_t address);
