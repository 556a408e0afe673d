/* The series of cpustall_pressure and cpustall_wait. */
#pragma once

#include "output/series/scopes.h"
#include "output/series/sender.h"

/* Sets every scope's `java_lock_threads`. `recording` may be NULL. */
void wait_series_count_java_locks(struct scopes *scopes, const struct recording *recording);
/* The scope has waits. */
void wait_series_send(const struct scope_series *scope, struct sender *sender);
