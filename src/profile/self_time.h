/* Whose own time a sample is. That is the leaf, unless the leaf would tell a reader nothing. */
#pragma once

#include "profile/profile.h"

/* An index in `stack->frames`. */
size_t profile_self_level(const struct profile *profile, const struct profile_stack *stack);
bool profile_frame_is_python(const struct profile *profile, struct profile_frame frame);
