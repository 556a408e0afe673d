#include "profile/late_names.h"

#include "base/util.h"

struct renaming {
  struct intern names; /* from a ticket to a text */
  struct intern frames, stacks;
  uint32_t *new_ids; /* by old frame */
};

static void renaming_deinit(struct renaming *renaming) {
  intern_deinit(&renaming->names);
  intern_deinit(&renaming->frames);
  intern_deinit(&renaming->stacks);
  free(renaming->new_ids);
}

static bool has_ticket(struct profile_frame frame) {
  return frame.kind == FRAME_JIT && frame.address;
}

static bool collect_names(struct renaming *renaming, const struct profile *profile) {
  for (uint32_t id = 0; id < profile->frames.count; id++) {
    struct profile_frame frame = profile_frame_at(profile, id);
    if (!has_ticket(frame))
      continue;
    uint32_t entry;
    int added = intern_add(&renaming->names, &frame.address, sizeof frame.address, &entry);
    if (added < 0)
      return false;
    uint32_t *name = intern_value(&renaming->names, entry);
    if (added || strcmp(profile_text(profile, *name), JIT_NAME) == 0)
      *name = frame.function;
  }
  return true;
}

static bool rename_frames(struct renaming *renaming, const struct profile *profile) {
  renaming->new_ids = calloc(profile->frames.count, sizeof *renaming->new_ids);
  for (uint32_t id = 0; renaming->new_ids && id < profile->frames.count; id++) {
    struct profile_frame frame = profile_frame_at(profile, id);
    uint32_t entry;
    if (has_ticket(frame) &&
        intern_find(&renaming->names, &frame.address, sizeof frame.address, &entry)) {
      frame.function = *(uint32_t *)intern_value(&renaming->names, entry);
      frame.address = 0;
    }
    if (intern_add(&renaming->frames, &frame, sizeof frame, &renaming->new_ids[id]) < 0)
      return false;
  }
  return renaming->new_ids;
}

static bool rename_stacks(struct renaming *renaming, const struct profile *profile) {
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    uint32_t frames[PROFILE_DEPTH_MAX];
    for (size_t level = 0; level < stack.depth; level++)
      frames[level] = renaming->new_ids[stack.frames[level]];
    stack.frames = frames;
    uint32_t new_id;
    if (!stack_table_find(&renaming->stacks, &stack, &new_id))
      return false;
    stack_table_count(&renaming->stacks, new_id,
                      (struct stack_counts){stack.samples, stack.weight});
  }
  return true;
}

static void swap(struct intern *a, struct intern *b) {
  struct intern kept = *a;
  *a = *b;
  *b = kept;
}

uint32_t *profile_apply_late_names(struct profile *profile) {
  __attribute__((cleanup(renaming_deinit))) struct renaming renaming = {0};
  intern_init(&renaming.names, sizeof(uint32_t), SIZE_MAX);
  intern_init(&renaming.frames, profile->frames.value_size, profile->frames.max_bytes);
  stack_table_init(&renaming.stacks, profile->stacks.max_bytes);
  if (!collect_names(&renaming, profile) || !renaming.names.count ||
      !rename_frames(&renaming, profile) || !rename_stacks(&renaming, profile))
    return NULL;
  swap(&profile->frames, &renaming.frames);
  swap(&profile->stacks, &renaming.stacks);
  uint32_t *new_ids = renaming.new_ids;
  renaming.new_ids = NULL;
  return new_ids;
}
