/* Moves counted stacks into a profile, with the names that their locations have by now. */
#pragma once

#include "stacks/captured.h"

/* What lasts from one filling to the next. All zero, with `locations` set, is ready. */
struct profile_filler {
  struct locations *locations;
  uint32_t pass;
  uint32_t *frames; /* in the profile, of the locations met in this pass */
  size_t frame_count, frame_capacity;
  uint64_t sampled_frames, named_frames; /* running totals */
};

void profile_filler_deinit(struct profile_filler *filler);

/* A stack with a name still to come stays in `counts`, unless it was first kept back at or before
 * `give_up_ns`; UINT64_MAX keeps none back. */
void profile_fill(struct profile_filler *filler, struct captured_stacks *counts,
                  uint64_t give_up_ns, struct profile *profile);
