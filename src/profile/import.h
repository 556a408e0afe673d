/* Adds the contents of another profile, or of a file, to a profile. The source gives its events,
 * texts, frames and stacks in that order, and refers to them by its own indexes. A stack that needs
 * something that found no room stays in its event's totals.
 *
 * Most of the time goes to cache misses in the profile's hash tables, so everything is added in
 * batches, whose misses overlap. The profile is complete only after import_deinit. */
#pragma once

#include "profile/profile.h"

#define STACK_BATCH_MAX 16

struct stack_key {
  struct stack_labels labels;
  uint32_t frames[PROFILE_DEPTH_MAX];
};

struct stack_batch {
  size_t count;
  struct intern_request requests[STACK_BATCH_MAX];
  struct stack_counts counts[STACK_BATCH_MAX];
  struct stack_key keys[STACK_BATCH_MAX];
};

/* Adds the stacks that wait in the profile's batch. */
void profile_empty_batch(struct profile *profile);

#define ADDRESS_USES_MAX 64

/* What the expander last said about a file. All zero is none, since that frame has no address. */
struct address_use {
  struct profile_frame frame;
  bool used;
};

struct profile_import {
  struct profile *into;
  int error; /* -ENOMEM once something was left out for want of memory */
  /* For each index of the source, the id in the profile or INTERN_NO_ID. */
  uint32_t events[PROFILE_EVENTS_MAX];
  uint32_t *texts, *frames;
  size_t event_count, text_count, frame_count;
  /* Texts, or else frames, that wait to be added together. */
  struct intern_request batch[INTERN_BATCH_MAX];
  struct profile_frame batch_frames[INTERN_BATCH_MAX];
  size_t batched_texts, batched_frames;
  struct stack_batch stacks;
  struct address_use address_uses[ADDRESS_USES_MAX]; /* by the file's id, modulo their number */
};

/* The other calls may follow a failure, which shows in `error`. */
void import_init(struct profile_import *import, struct profile *into, size_t text_count,
                 size_t frame_count);
void import_deinit(struct profile_import *import);

/* The event's samples and weight are those that none of its stacks will bring. */
void import_event(struct profile_import *import, const struct profile_event *event);
/* `text` lasts until the first frame or stack. */
void import_text(struct profile_import *import, const char *text, size_t length);
void import_frame(struct profile_import *import, struct profile_frame frame);
void import_stack(struct profile_import *import, struct profile_stack stack);
