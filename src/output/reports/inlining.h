/* Makes frames of the calls that a compiler inlined, as stacks are counted into a profile. */
#pragma once

#include "output/reports/source_lines.h"

/* Serves one profile at a time. */
struct inlining {
  struct profile_expander expander;
  struct source_lines *lines;
  uint64_t profile_serial;
  struct expansion *by_frame; /* of the frames that have been looked up */
  size_t frame_count, frame_capacity;
  uint32_t *frames; /* the expansions' */
  size_t count, capacity;
};

void inlining_init(struct inlining *inlining, struct source_lines *lines);
void inlining_deinit(struct inlining *inlining);

/* For a profile of whole stacks that was filled without it. Frames and texts keep their ids. */
int inlining_expand_profile(struct inlining *inlining, struct profile *profile);
/* The innermost of the frames that take the place of one. */
uint32_t inlining_innermost(struct inlining *inlining, struct profile *profile, uint32_t frame);

/* The name to show for one level of a frame's chain. */
const char *inlining_function(const struct profile *profile, uint32_t frame,
                              struct source_chain chain, size_t level);
