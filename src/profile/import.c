#include "profile/import.h"

#include "base/drops.h"
#include "base/util.h"

void import_init(struct profile_import *import, struct profile *into, size_t text_count,
                 size_t frame_count) {
  *import = (struct profile_import){.into = into};
  into->batch = &import->stacks;
  import->texts = calloc(text_count + frame_count + 1, sizeof *import->texts);
  if (import->texts)
    import->frames = import->texts + text_count;
  else
    import->error = -ENOMEM;
}

void import_event(struct profile_import *import, const struct profile_event *event) {
  struct profile *into = import->into;
  uint32_t *id = &import->events[import->event_count++];
  if (profile_add_event(into, event->name, event->unit, id) < 0) {
    *id = INTERN_NO_ID;
    return;
  }
  into->events[*id].samples += event->samples;
  into->events[*id].weight += event->weight;
  profile_note_period(into, *id, event->shortest_period);
}

static void add_batched_texts(struct profile_import *import) {
  if (intern_add_batch(&import->into->texts, import->batch, import->batched_texts,
                       import->texts + import->text_count) < 0)
    import->error = -ENOMEM;
  import->text_count += import->batched_texts;
  import->batched_texts = 0;
}

static void add_batched_frames(struct profile_import *import) {
  if (intern_add_batch(&import->into->frames, import->batch, import->batched_frames,
                       import->frames + import->frame_count) < 0)
    import->error = -ENOMEM;
  import->frame_count += import->batched_frames;
  import->batched_frames = 0;
}

void import_deinit(struct profile_import *import) {
  /* Frames can matter without a stack: see late_names.h. */
  if (import->batched_frames)
    add_batched_frames(import);
  profile_empty_batch(import->into);
  import->into->batch = NULL;
  if (import->into->reducer)
    import->into->reducer->flush(import->into);
  free(import->texts);
}

void import_text(struct profile_import *import, const char *text, size_t length) {
  if (!import->texts)
    return;
  import->batch[import->batched_texts++] = (struct intern_request){text, length};
  if (import->batched_texts == INTERN_BATCH_MAX)
    add_batched_texts(import);
}

static bool translate(const uint32_t *ids, uint32_t *index) {
  *index = ids[*index];
  return *index != INTERN_NO_ID;
}

/* Most programs have no debug information. Without their addresses, the tables of frames are a
 * fraction of the size and stay in the cache. */
static bool needs_address(struct profile_import *import, struct profile_frame frame) {
  const struct profile *into = import->into;
  if (!into->reducer)
    return true;
  if (!into->expander)
    return into->reducer->needs_addresses;
  struct address_use *use = &import->address_uses[frame.file % ADDRESS_USES_MAX];
  if (!use->frame.address || use->frame.file != frame.file ||
      use->frame.build_id != frame.build_id || use->frame.kind != frame.kind) {
    use->frame = frame;
    use->used = into->expander->uses_addresses(into->expander, into, frame);
  }
  return use->used;
}

void import_frame(struct profile_import *import, struct profile_frame frame) {
  if (!import->texts)
    return;
  if (import->batched_texts)
    add_batched_texts(import);
  bool named = translate(import->texts, &frame.function) && translate(import->texts, &frame.file) &&
               translate(import->texts, &frame.build_id);
  if (named && frame.address && !needs_address(import, frame))
    frame.address = PROFILE_ANY_ADDRESS;
  size_t at = import->batched_frames++;
  import->batch_frames[at] = frame;
  import->batch[at] =
      (struct intern_request){named ? &import->batch_frames[at] : NULL, sizeof frame};
  if (import->batched_frames == INTERN_BATCH_MAX)
    add_batched_frames(import);
}

static bool translate_stack(const struct profile_import *import, struct profile_stack *stack,
                            uint32_t frames[PROFILE_DEPTH_MAX]) {
  for (size_t level = 0; level < stack->depth; level++) {
    frames[level] = import->frames[stack->frames[level]];
    if (frames[level] == INTERN_NO_ID)
      return false;
  }
  stack->frames = frames;
  struct stack_labels *labels = &stack->labels;
  return translate(import->texts, &labels->process) && translate(import->texts, &labels->cgroup) &&
         translate(import->texts, &labels->task) && translate(import->texts, &labels->thread);
}

void import_stack(struct profile_import *import, struct profile_stack stack) {
  if (import->batched_frames)
    add_batched_frames(import);
  if (!translate(import->events, &stack.labels.event)) {
    drops_add(DROP_FOLDED_STACKS, stack.samples);
    return;
  }
  uint32_t frames[PROFILE_DEPTH_MAX];
  if (!import->texts || !translate_stack(import, &stack, frames))
    stack.depth = 0;
  profile_add_stack(import->into, &stack);
}

void profile_merge(struct profile *into, const struct profile *from) {
  struct profile_import import;
  import_init(&import, into, from->texts.count, from->frames.count);
  struct stack_counts held[PROFILE_EVENTS_MAX] = {0};
  for (uint32_t id = 0; id < from->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(from, id);
    held[stack.labels.event].samples += stack.samples;
    held[stack.labels.event].weight += stack.weight;
  }
  for (size_t i = 0; i < from->event_count; i++) {
    struct profile_event event = from->events[i];
    event.samples -= held[i].samples;
    event.weight -= held[i].weight;
    import_event(&import, &event);
  }
  for (uint32_t id = 0; id < from->texts.count; id++) {
    size_t length;
    const char *text = intern_key(&from->texts, id, &length);
    import_text(&import, text, length);
  }
  for (uint32_t id = 0; id < from->frames.count; id++)
    import_frame(&import, profile_frame_at(from, id));
  for (uint32_t id = 0; id < from->stacks.count; id++)
    import_stack(&import, profile_stack_at(from, id));
  import_deinit(&import);
}
