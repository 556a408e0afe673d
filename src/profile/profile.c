#include "profile/profile.h"

#include "base/drops.h"
#include "base/util.h"
#include "profile/import.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

int profile_init(struct profile *profile, size_t max_bytes) {
  static _Atomic uint64_t last_serial;
  *profile = (struct profile){.serial = ++last_serial};
  /* Each part has a share of its own, so that a flood of one kind leaves room for the others. */
  intern_init(&profile->texts, 0, max_bytes / 4);
  intern_init(&profile->frames, 0, max_bytes / 4);
  stack_table_init(&profile->stacks, max_bytes / 2);
  uint32_t no_text;
  return profile_add_text(profile, "", &no_text);
}

void profile_deinit(struct profile *profile) {
  intern_deinit(&profile->texts);
  intern_deinit(&profile->frames);
  intern_deinit(&profile->stacks);
  if (profile->reducer)
    profile->reducer->destroy(profile->reducer);
  profile->reducer = NULL;
}

size_t profile_bytes(const struct profile *profile) {
  return intern_bytes(&profile->texts) + intern_bytes(&profile->frames) +
         intern_bytes(&profile->stacks);
}

int profile_add_event(struct profile *profile, const char *name, enum profile_unit unit,
                      uint32_t *ret) {
  size_t index = 0;
  while (index < profile->event_count &&
         (profile->events[index].unit != unit ||
          strncmp(profile->events[index].name, name, sizeof profile->events[0].name - 1) != 0))
    index++;
  if (index == PROFILE_EVENTS_MAX)
    return -ENOSPC;
  if (index == profile->event_count) {
    struct profile_event *event = &profile->events[profile->event_count++];
    snprintf(event->name, sizeof event->name, "%s", name);
    event->unit = unit;
  }
  *ret = (uint32_t)index;
  return 0;
}

int profile_add_text(struct profile *profile, const char *text, uint32_t *ret) {
  int result = intern_add(&profile->texts, text, strlen(text), ret);
  return SMALLER(result, 0);
}

int profile_add_frame(struct profile *profile, const struct profile_frame *frame, uint32_t *ret) {
  int result = intern_add(&profile->frames, frame, sizeof *frame, ret);
  return SMALLER(result, 0);
}

void stack_table_init(struct intern *table, size_t max_bytes) {
  intern_init(table, sizeof(struct stack_counts), max_bytes);
}

/* Returns its size. */
static size_t make_key(const struct profile_stack *stack, struct stack_key *ret) {
  ret->labels = stack->labels;
  memcpy(ret->frames, stack->frames, stack->depth * sizeof *ret->frames);
  return sizeof ret->labels + stack->depth * sizeof *ret->frames;
}

bool stack_table_find(struct intern *table, const struct profile_stack *stack, uint32_t *ret) {
  struct stack_key key;
  return intern_add(table, &key, make_key(stack, &key), ret) >= 0;
}

void stack_table_count(struct intern *table, uint32_t id, struct stack_counts more) {
  struct stack_counts *counts = intern_value(table, id);
  counts->samples += more.samples;
  counts->weight += more.weight;
}

void profile_empty_batch(struct profile *profile) {
  struct stack_batch *batch = profile->batch;
  uint32_t ids[STACK_BATCH_MAX];
  intern_add_batch(&profile->stacks, batch->requests, batch->count, ids);
  for (size_t i = 0; i < batch->count; i++) {
    if (ids[i] == INTERN_NO_ID)
      drops_add(DROP_FOLDED_STACKS, batch->counts[i].samples);
    else
      stack_table_count(&profile->stacks, ids[i], batch->counts[i]);
  }
  batch->count = 0;
}

bool profile_keep_stack(struct profile *profile, const struct profile_stack *stack) {
  struct stack_counts counts = {stack->samples, stack->weight};
  struct stack_batch *batch = profile->batch;
  if (!batch) {
    uint32_t id;
    if (!stack_table_find(&profile->stacks, stack, &id))
      return false;
    stack_table_count(&profile->stacks, id, counts);
    return true;
  }
  size_t at = batch->count++;
  batch->requests[at] =
      (struct intern_request){&batch->keys[at], make_key(stack, &batch->keys[at])};
  batch->counts[at] = counts;
  if (batch->count == STACK_BATCH_MAX)
    profile_empty_batch(profile);
  return true;
}

/* Every stack enters here. Returns whether it fitted. */
static bool count_stack(struct profile *profile, const struct profile_stack *stack) {
  if (!stack->depth)
    return false;
  struct profile_stack kept = *stack;
  kept.depth = SMALLER(stack->depth, (size_t)PROFILE_DEPTH_MAX);
  kept.labels.cut = stack->labels.cut || kept.depth < stack->depth;
  uint32_t expanded[PROFILE_DEPTH_MAX];
  if (profile->expander) {
    kept.depth =
        profile->expander->expand(profile->expander, profile, kept.frames, kept.depth, expanded);
    kept.frames = expanded;
  }
  if (profile->observer)
    profile->observer->observe(profile->observer, profile, &kept);
  if (profile->reducer)
    return profile->reducer->count(profile, &kept);
  return profile_keep_stack(profile, &kept);
}

void profile_add_stack(struct profile *profile, const struct profile_stack *stack) {
  struct profile_event *event = &profile->events[stack->labels.event];
  event->samples += stack->samples;
  event->weight += stack->weight;
  if (!count_stack(profile, stack))
    drops_add(DROP_FOLDED_STACKS, stack->samples);
}

void profile_note_period(struct profile *profile, uint32_t event, uint64_t period) {
  uint64_t *shortest = &profile->events[event].shortest_period;
  if (period && (!*shortest || period < *shortest))
    *shortest = period;
}
