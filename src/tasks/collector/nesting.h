/* Tasks that begin and end on one thread, the inner before the outer. Each function is the ITT call
 * of the same ending. */
#pragma once

#include "tasks/collector/abi.h"

void nesting_task_begin(const struct itt_domain *domain, struct itt_id id, struct itt_id parent,
                        const struct itt_string *name);
void nesting_task_begin_fn(const struct itt_domain *domain, struct itt_id id, struct itt_id parent,
                           const void *function);
void nesting_task_end(const struct itt_domain *domain);

void nesting_task_begin_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                           uint64_t ticks, struct itt_id id, struct itt_id parent,
                           const struct itt_string *name);
void nesting_task_begin_fn_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                              uint64_t ticks, struct itt_id id, struct itt_id parent,
                              const void *function);
void nesting_task_end_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                         uint64_t ticks);
