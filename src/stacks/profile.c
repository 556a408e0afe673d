#include "stacks/profile.h"

#include "base/drops.h"
#include "base/util.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define NO_ID UINT32_MAX

struct stack_key {
  struct stack_labels labels;
  uint32_t frames[PROFILE_DEPTH_MAX];
};

struct stack_counts {
  uint64_t samples, weight;
};

struct caller_key {
  struct stack_labels labels;
  uint32_t function;
};

struct caller {
  struct stack_counts counts;
  uint64_t last_stack; /* so that recursion counts once */
};

/* What was last worked out about a frame, as an id + 1. */
struct frame_memo {
  uint32_t without_address, caller;
};

int profile_init(struct profile *profile, size_t max_bytes) {
  static _Atomic uint64_t last_serial;
  *profile = (struct profile){.serial = ++last_serial};
  /* Each part has a share of its own, so that a flood of one kind leaves room for the others. */
  intern_init(&profile->texts, 0, max_bytes / 4);
  intern_init(&profile->frames, sizeof(struct frame_memo), max_bytes / 4);
  intern_init(&profile->stacks, sizeof(struct stack_counts), max_bytes / 2);
  intern_init(&profile->leaves, sizeof(struct stack_counts), max_bytes / 4);
  intern_init(&profile->callers, sizeof(struct caller), max_bytes / 4);
  uint32_t no_text;
  return profile_add_text(profile, "", &no_text);
}

void profile_deinit(struct profile *profile) {
  intern_deinit(&profile->texts);
  intern_deinit(&profile->frames);
  intern_deinit(&profile->stacks);
  intern_deinit(&profile->leaves);
  intern_deinit(&profile->callers);
}

size_t profile_bytes(const struct profile *profile) {
  return intern_bytes(&profile->texts) + intern_bytes(&profile->frames) +
         intern_bytes(&profile->stacks) + intern_bytes(&profile->leaves) +
         intern_bytes(&profile->callers);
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

static bool count_key(struct intern *stacks, const struct stack_key *key, size_t depth,
                      const struct profile_stack *stack) {
  uint32_t id;
  if (intern_add(stacks, key, sizeof key->labels + depth * sizeof *key->frames, &id) < 0)
    return false;
  struct stack_counts *counts = intern_value(stacks, id);
  counts->samples += stack->samples;
  counts->weight += stack->weight;
  return true;
}

static struct frame_memo *memo_of(struct profile *profile, uint32_t frame) {
  return intern_value(&profile->frames, frame);
}

/* Where there is no room, the answer is the frame itself. */
static uint32_t without_address(struct profile *profile, uint32_t id) {
  if (!memo_of(profile, id)->without_address) {
    struct profile_frame frame = profile_frame_at(profile, id);
    uint32_t plain;
    frame.address = 0;
    if (profile_add_frame(profile, &frame, &plain) < 0)
      return id;
    memo_of(profile, id)->without_address = plain + 1;
  }
  return memo_of(profile, id)->without_address - 1;
}

static bool count_names(struct profile *profile, struct stack_key *key, size_t depth,
                        const struct profile_stack *stack) {
  if (!count_key(&profile->leaves, key, 1, stack))
    return false;
  for (size_t i = 0; i < depth; i++)
    key->frames[i] = without_address(profile, key->frames[i]);
  return count_key(&profile->stacks, key, depth, stack);
}

static uint32_t caller_id(struct profile *profile, struct stack_labels labels, uint32_t frame) {
  labels.cut = 0;
  uint32_t id = memo_of(profile, frame)->caller;
  if (id && memcmp(intern_key(&profile->callers, id - 1, NULL), &labels, sizeof labels) == 0)
    return id - 1;
  struct caller_key key = {labels, profile_frame_at(profile, frame).function};
  if (intern_add(&profile->callers, &key, sizeof key, &id) < 0)
    return NO_ID;
  memo_of(profile, frame)->caller = id + 1;
  return id;
}

static bool count_totals(struct profile *profile, const struct stack_key *key, size_t depth,
                         const struct profile_stack *stack) {
  uint32_t ids[PROFILE_DEPTH_MAX], leaf = profile_frame_at(profile, key->frames[0]).function;
  for (size_t i = 1; i < depth; i++)
    if ((ids[i] = caller_id(profile, key->labels, key->frames[i])) == NO_ID)
      return false;
  if (!count_key(&profile->stacks, key, 1, stack))
    return false;
  /* The event's running count tells this stack from the one before. */
  uint64_t number = profile->events[key->labels.event].samples;
  for (size_t i = 1; i < depth; i++) {
    struct caller *caller = intern_value(&profile->callers, ids[i]);
    if (caller->last_stack == number || profile_caller_at(profile, ids[i]).function == leaf)
      continue;
    caller->last_stack = number;
    caller->counts.samples += stack->samples;
    caller->counts.weight += stack->weight;
  }
  return true;
}

/* Returns whether the stack fitted. */
static bool count_stack(struct profile *profile, const struct profile_stack *stack) {
  if (!stack->depth)
    return false;
  struct stack_key key;
  size_t depth = SMALLER(stack->depth, (size_t)PROFILE_DEPTH_MAX);
  key.labels = stack->labels;
  key.labels.cut = stack->labels.cut || depth < stack->depth;
  memcpy(key.frames, stack->frames, depth * sizeof *key.frames);
  if (profile->detail == PROFILE_NAMES)
    return count_names(profile, &key, depth, stack);
  if (profile->detail == PROFILE_TOTALS)
    return count_totals(profile, &key, depth, stack);
  return count_key(&profile->stacks, &key, depth, stack);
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

const char *profile_text(const struct profile *profile, uint32_t id) {
  return intern_key(&profile->texts, id, NULL);
}

struct profile_frame profile_frame_at(const struct profile *profile, uint32_t id) {
  return *(const struct profile_frame *)intern_key(&profile->frames, id, NULL);
}

static struct profile_stack stack_in(const struct intern *stacks, uint32_t id) {
  size_t size;
  const struct stack_labels *labels = intern_key(stacks, id, &size);
  const struct stack_counts *counts = intern_value(stacks, id);
  return (struct profile_stack){
      .labels = *labels,
      .frames = (const uint32_t *)(labels + 1),
      .depth = (size - sizeof *labels) / sizeof(uint32_t),
      .samples = counts->samples,
      .weight = counts->weight,
  };
}

struct profile_stack profile_stack_at(const struct profile *profile, uint32_t id) {
  return stack_in(&profile->stacks, id);
}

static const struct intern *leaves_of(const struct profile *profile) {
  return profile->detail == PROFILE_NAMES ? &profile->leaves : &profile->stacks;
}

size_t profile_leaf_count(const struct profile *profile) {
  return leaves_of(profile)->count;
}

struct profile_stack profile_leaf_at(const struct profile *profile, uint32_t id) {
  return stack_in(leaves_of(profile), id);
}

struct profile_caller profile_caller_at(const struct profile *profile, uint32_t id) {
  const struct caller_key *key = intern_key(&profile->callers, id, NULL);
  const struct caller *caller = intern_value(&profile->callers, id);
  return (struct profile_caller){key->labels, key->function, caller->counts.samples,
                                 caller->counts.weight};
}

/* For each id of the profile being merged, its id in the other one, or NO_ID. */
struct translation {
  uint32_t events[PROFILE_EVENTS_MAX];
  uint32_t *texts, *frames;
};

static bool translate(const uint32_t *ids, uint32_t *id) {
  *id = ids[*id];
  return *id != NO_ID;
}

static void merge_names(struct profile *into, const struct profile *from, struct translation *ids) {
  for (uint32_t id = 0; id < from->texts.count; id++)
    if (profile_add_text(into, profile_text(from, id), &ids->texts[id]) < 0)
      ids->texts[id] = NO_ID;
  for (uint32_t id = 0; id < from->frames.count; id++) {
    struct profile_frame frame = profile_frame_at(from, id);
    if (!translate(ids->texts, &frame.function) || !translate(ids->texts, &frame.file) ||
        !translate(ids->texts, &frame.build_id) ||
        profile_add_frame(into, &frame, &ids->frames[id]) < 0)
      ids->frames[id] = NO_ID;
  }
}

static bool merge_stack(struct profile *into, struct profile_stack stack,
                        const struct translation *ids) {
  uint32_t frames[PROFILE_DEPTH_MAX];
  for (size_t i = 0; i < stack.depth; i++)
    if ((frames[i] = ids->frames[stack.frames[i]]) == NO_ID)
      return false;
  stack.frames = frames;
  return translate(ids->events, &stack.labels.event) &&
         translate(ids->texts, &stack.labels.process) &&
         translate(ids->texts, &stack.labels.cgroup) && translate(ids->texts, &stack.labels.task) &&
         count_stack(into, &stack);
}

void profile_merge(struct profile *into, const struct profile *from) {
  CLEANUP_FREE uint32_t *storage = calloc(from->texts.count + from->frames.count, sizeof *storage);
  struct translation ids = {.texts = storage};
  for (size_t i = 0; i < from->event_count; i++) {
    const struct profile_event *event = &from->events[i];
    if (profile_add_event(into, event->name, event->unit, &ids.events[i]) < 0) {
      ids.events[i] = NO_ID;
      continue;
    }
    into->events[ids.events[i]].samples += event->samples;
    into->events[ids.events[i]].weight += event->weight;
    profile_note_period(into, ids.events[i], event->shortest_period);
  }
  if (storage) {
    ids.frames = storage + from->texts.count;
    merge_names(into, from, &ids);
  }
  for (uint32_t id = 0; id < from->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(from, id);
    if (!storage || !merge_stack(into, stack, &ids))
      drops_add(DROP_FOLDED_STACKS, stack.samples);
  }
}
