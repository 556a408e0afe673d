#include "output/reports/inlining.h"

#include "base/array.h"
#include "base/util.h"

/* The frames that take the place of one. */
struct expansion {
  uint32_t count; /* 0 until the frame is first used */
  union {
    uint32_t only;  /* with a count of 1 */
    uint32_t first; /* in `frames` */
  };
};

/* Code without a symbol goes by its file's name and an offset. */
static bool is_nameless(const char *function, const char *path) {
  const char *file = basename(path);
  return starts_with(function, file) && starts_with(function + strlen(file), "+0x");
}

const char *inlining_function(const struct profile *profile, uint32_t id, struct source_chain chain,
                              size_t level) {
  struct profile_frame frame = profile_frame_at(profile, id);
  const char *recorded = profile_text(profile, frame.function);
  if (level + 1 < chain.count)
    return chain.frames[level].function;
  const char *found = chain.count ? chain.frames[level].function : NULL;
  return found && is_nameless(recorded, profile_text(profile, frame.file)) ? found : recorded;
}

static bool add_level(struct profile *profile, uint32_t id, struct source_chain chain, size_t level,
                      uint32_t *ret) {
  struct profile_frame frame = profile_frame_at(profile, id);
  const char *function = inlining_function(profile, id, chain, level);
  if (function != profile_text(profile, frame.function) &&
      profile_add_text(profile, function, &frame.function) < 0)
    return false;
  return profile_add_frame(profile, &frame, ret) == 0;
}

/* Without room, the frame stays as it is. */
static struct expansion expand_frame(struct inlining *inlining, struct profile *profile,
                                     uint32_t id) {
  struct expansion unchanged = {.count = 1, .only = id};
  struct source_chain chain = source_lines_chain(inlining->lines, profile, id);
  if (!chain.count || array_reserve(&inlining->frames, &inlining->capacity,
                                    inlining->count + chain.count, sizeof *inlining->frames) < 0)
    return unchanged;
  uint32_t first = (uint32_t)inlining->count;
  for (size_t level = 0; level < chain.count; level++)
    if (!add_level(profile, id, chain, level, &inlining->frames[first + level]))
      return unchanged;
  if (chain.count == 1)
    return (struct expansion){.count = 1, .only = inlining->frames[first]};
  inlining->count += chain.count;
  return (struct expansion){.count = (uint32_t)chain.count, .first = first};
}

/* Readers add many frames before the stacks that use them, so new ones are looked up together. */
static bool look_up_new_frames(struct inlining *inlining, const struct profile *profile) {
  size_t first = inlining->frame_count, end = profile->frames.count;
  if (array_reserve(&inlining->by_frame, &inlining->frame_capacity, end,
                    sizeof *inlining->by_frame) < 0)
    return false;
  memset(inlining->by_frame + first, 0, (end - first) * sizeof *inlining->by_frame);
  inlining->frame_count = end;
  source_lines_look_up(inlining->lines, profile, (uint32_t)first, NULL);
  return true;
}

static struct expansion expansion_of(struct inlining *inlining, struct profile *profile,
                                     uint32_t id) {
  if (inlining->profile_serial != profile->serial) {
    inlining->profile_serial = profile->serial;
    inlining->frame_count = 0;
    inlining->count = 0;
  }
  if (id >= inlining->frame_count && !look_up_new_frames(inlining, profile))
    return (struct expansion){.count = 1, .only = id};
  if (!inlining->by_frame[id].count)
    inlining->by_frame[id] = expand_frame(inlining, profile, id);
  return inlining->by_frame[id];
}

/* A stack that would grow too deep keeps its callers, and they lose their inlined calls. */
static size_t expand_stack(struct profile_expander *expander, struct profile *profile,
                           const uint32_t *frames, size_t depth, uint32_t ret[PROFILE_DEPTH_MAX]) {
  struct inlining *inlining = (struct inlining *)expander;
  size_t count = 0;
  for (size_t level = 0; level < depth; level++) {
    struct expansion expansion = expansion_of(inlining, profile, frames[level]);
    if (expansion.count == 1) {
      ret[count++] = expansion.only;
      continue;
    }
    size_t room = PROFILE_DEPTH_MAX - count - (depth - level - 1);
    for (size_t i = expansion.count - SMALLER(expansion.count, room); i < expansion.count; i++)
      ret[count++] = inlining->frames[expansion.first + i];
  }
  return count;
}

static bool uses_addresses(struct profile_expander *expander, const struct profile *profile,
                           struct profile_frame frame) {
  return source_lines_may_have(((struct inlining *)expander)->lines, profile, frame);
}

uint32_t inlining_innermost(struct inlining *inlining, struct profile *profile, uint32_t frame) {
  struct expansion expansion = expansion_of(inlining, profile, frame);
  return expansion.count == 1 ? expansion.only : inlining->frames[expansion.first];
}

int inlining_expand_profile(struct inlining *inlining, struct profile *profile) {
  struct intern expanded;
  stack_table_init(&expanded, SIZE_MAX);
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    uint32_t frames[PROFILE_DEPTH_MAX], new_id;
    stack.depth = expand_stack(&inlining->expander, profile, stack.frames, stack.depth, frames);
    stack.frames = frames;
    if (!stack_table_find(&expanded, &stack, &new_id)) {
      intern_deinit(&expanded);
      return -ENOMEM;
    }
    stack_table_count(&expanded, new_id, (struct stack_counts){stack.samples, stack.weight});
  }
  intern_deinit(&profile->stacks);
  profile->stacks = expanded;
  return 0;
}

void inlining_init(struct inlining *inlining, struct source_lines *lines) {
  *inlining = (struct inlining){.expander = {expand_stack, uses_addresses}, .lines = lines};
}

void inlining_deinit(struct inlining *inlining) {
  free(inlining->by_frame);
  free(inlining->frames);
}
