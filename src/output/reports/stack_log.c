#include "output/reports/stack_log.h"

#include "base/util.h"

/* Half of either is about what a page has room for. */
#define ROWS_MAX 300000
#define STACK_BYTES_MAX (24 * MIB)
#define OPEN_SLICE (STACK_LOG_NO_SLICE - 1)

/* Either an expander with its profile, or new ids. */
struct rewriting {
  struct profile *profile;
  struct profile_expander *expander;
  const uint32_t *new_ids;
};

void stack_log_init(struct stack_log *log) {
  *log = (struct stack_log){0};
  tallies_init(&log->tallies);
}

void stack_log_deinit(struct stack_log *log) {
  tallies_deinit(&log->tallies);
  stack_log_init(log);
}

static int make_room(struct stack_log *log) {
  struct tallies *tallies = &log->tallies;
  bool full = tallies->count >= ROWS_MAX || tallies->stacks.entries_size >= STACK_BYTES_MAX;
  /* A log with very many labels cannot shrink, and must not try again for every stack. */
  if (!full || tallies->count < log->least_count + log->least_count / 2)
    return 0;
  int error = tallies_thin(tallies, tallies->count / 2);
  log->first_open = 0;
  log->least_count = tallies->count;
  return error;
}

int stack_log_add(struct stack_log *log, const struct profile *profile,
                  const struct profile_stack *stack) {
  struct tally row = {.slice = OPEN_SLICE, .counts = {stack->samples, stack->weight}};
  if (stack->depth)
    row.function = profile_frame_at(profile, stack->frames[0]).function;
  struct intern_request labels = {&stack->labels, sizeof stack->labels};
  struct intern_request frames = {stack->frames, stack->depth * sizeof *stack->frames};
  int error = make_room(log);
  return error < 0 ? error : tallies_add(&log->tallies, labels, frames, row);
}

void stack_log_close_slice(struct stack_log *log, uint32_t slice) {
  for (; log->first_open < log->tallies.count; log->first_open++)
    if (log->tallies.rows[log->first_open].slice == OPEN_SLICE)
      log->tallies.rows[log->first_open].slice = slice;
}

struct profile_stack stack_log_at(const struct stack_log *log, size_t row) {
  const struct tally *tally = &log->tallies.rows[row];
  const struct stack_labels *labels = intern_key(&log->tallies.labels, tally->labels, NULL);
  size_t size;
  const uint32_t *frames = intern_key(&log->tallies.stacks, tally->stack, &size);
  return (struct profile_stack){.labels = *labels,
                                .frames = frames,
                                .depth = size / sizeof *frames,
                                .samples = tally->counts.samples,
                                .weight = tally->counts.weight};
}

static size_t rewrite_stack(struct rewriting how, struct profile_stack stack,
                            uint32_t ret[PROFILE_DEPTH_MAX]) {
  if (how.expander)
    return how.expander->expand(how.expander, how.profile, stack.frames, stack.depth, ret);
  for (size_t level = 0; how.new_ids && level < stack.depth; level++)
    ret[level] = how.new_ids[stack.frames[level]];
  return stack.depth;
}

static int rewrite(struct stack_log *log, struct rewriting how) {
  struct intern rewritten;
  intern_init(&rewritten, 0, SIZE_MAX);
  int result = 0;
  for (size_t row = 0; result >= 0 && row < log->tallies.count; row++) {
    uint32_t frames[PROFILE_DEPTH_MAX];
    size_t depth = rewrite_stack(how, stack_log_at(log, row), frames);
    result = intern_add(&rewritten, frames, depth * sizeof *frames, &log->tallies.rows[row].stack);
  }
  intern_deinit(&log->tallies.stacks);
  log->tallies.stacks = rewritten;
  if (result < 0)
    stack_log_deinit(log);
  return SMALLER(result, 0);
}

int stack_log_move_frames(struct stack_log *log, const uint32_t *new_ids) {
  return rewrite(log, (struct rewriting){.new_ids = new_ids});
}

int stack_log_expand(struct stack_log *log, struct profile *profile,
                     struct profile_expander *expander) {
  return rewrite(log, (struct rewriting){.profile = profile, .expander = expander});
}
