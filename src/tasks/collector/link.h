/* The connection to the daemon. The collector has no thread, so the program's own calls keep it up,
 * with calls that cannot wait. Callers hold the collector's lock. */
#pragma once

#include "tasks/collector/store.h"

/* Reads the environment, which the program may later clear. */
void link_configure(void);
/* Hands the region to the daemon unless it has it, and sets the time of the next check. */
void link_check(struct store *store);
/* The same, even if the program has only just taken our descriptors. */
void link_check_now(struct store *store);
void link_close(void);
