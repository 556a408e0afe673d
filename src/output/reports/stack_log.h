/* Whole stacks, each with the slice of time it was sampled in, for the page. An hour of a large
 * host has millions, so the log resamples itself whenever it is full. */
#pragma once

#include "output/reports/tallies.h"

#define STACK_LOG_NO_SLICE UINT32_MAX

struct stack_log {
  /* The keys are a stack_labels and the frames, leaf first. Samples whose stacks were lost have no
   * frames. */
  struct tallies tallies;
  size_t first_open;  /* the rows before it have their slice */
  size_t least_count; /* what the last thinning left */
};

void stack_log_init(struct stack_log *log);
/* Leaves it empty and usable. */
void stack_log_deinit(struct stack_log *log);

int stack_log_add(struct stack_log *log, const struct profile *profile,
                  const struct profile_stack *stack);
/* Gives this slice to the stacks that were added since the last call. */
void stack_log_close_slice(struct stack_log *log, uint32_t slice);
struct profile_stack stack_log_at(const struct stack_log *log, size_t row);

/* For a profile whose frames were renumbered, and for one that was filled without its expander. */
int stack_log_move_frames(struct stack_log *log, const uint32_t *new_ids);
int stack_log_expand(struct stack_log *log, struct profile *profile,
                     struct profile_expander *expander);
