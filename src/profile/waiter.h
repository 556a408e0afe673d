/* Whose wait it is. A wait stack ends in the kernel, the C library and a runtime's locks, which are
 * the same for every wait of its kind. Its "self" is therefore the function that called them. */
#pragma once

#include "profile/profile.h"

/* Its unit is PROFILE_NANOSECONDS, of waiting and not of CPU. */
#define PROFILE_WAIT_EVENT "wait"
/* In place of the callers of a wait that ended before they could be read. */
#define SHORT_WAIT_FRAME "[short wait]"

bool profile_event_is_wait(const struct profile_event *event);
/* The index in `stack->frames` of the function that waits. */
size_t profile_waiter_level(const struct profile *profile, const struct profile_stack *stack);
/* Whether a wait stack is of a thread that asks for a Java lock which another holds. To the kernel
 * that looks just like a wait for work. */
bool profile_waits_for_java_lock(const struct profile *profile, const struct profile_stack *stack);
