/* Steps with libunwind through the frames that no cached rule covers: signal frames, realigned
 * stacks, the PLT, and hand-written assembly. */
#pragma once

#include "stacks/rule.h"

struct unwinder;

int unwinder_create(struct unwinder **ret);
void unwinder_destroy(struct unwinder *unwinder);

/* `address` is the one whose row applies, as the table's file numbers it. */
enum step_result unwinder_step(struct unwinder *unwinder, const struct unwind_view *table,
                               uint64_t address, bool signal_frame, struct stack_walk *walk);
