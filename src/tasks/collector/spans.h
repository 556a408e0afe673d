/* Frames and overlapped tasks: known by an id, in any order, and free to end on another thread.
 * They belong to no thread, so samples are not joined to them. Each function but the first is the
 * ITT call of the same ending. */
#pragma once

#include "tasks/collector/abi.h"

/* For the child of a fork. */
void spans_forget(void);

void spans_task_begin_overlapped(const struct itt_domain *domain, struct itt_id id,
                                 struct itt_id parent, const struct itt_string *name);
void spans_task_end_overlapped(const struct itt_domain *domain, struct itt_id id);
void spans_task_begin_overlapped_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                                    uint64_t ticks, struct itt_id id, struct itt_id parent,
                                    const struct itt_string *name);
void spans_task_end_overlapped_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                                  uint64_t ticks, struct itt_id id);

void spans_frame_begin_v3(const struct itt_domain *domain, const struct itt_id *id);
void spans_frame_end_v3(const struct itt_domain *domain, const struct itt_id *id);
void spans_frame_submit_v3(const struct itt_domain *domain, const struct itt_id *id,
                           uint64_t begin_ns, uint64_t end_ns);
