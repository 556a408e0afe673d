/* A JIT compiler may list a function long after it first ran. Until then its frames are called
 * JIT_NAME, and have a ticket in place of an address. When the name comes, a later interval's
 * profile gets a frame with that ticket and the name, in no stack. Merging brings the two together.
 */
#pragma once

#include "profile/profile.h"

#define JIT_NAME "[jit]"

/* Gives those frames their names, and removes all tickets. The profile has whole stacks of live
 * samples. Returns the new id of each frame, for the caller to free; NULL if it stays as it was,
 * having no tickets or no memory. */
uint32_t *profile_apply_late_names(struct profile *profile);
