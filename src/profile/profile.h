/* Counted call stacks over one span of time. A profile owns all of its text, so it can pass to
 * another thread or into a file. Text, frames and stacks each have dense ids. */
#pragma once

#include "base/intern.h"

#define PROFILE_DEPTH_MAX 256
#define PROFILE_EVENTS_MAX 32
/* The id of the empty text, which stands for "none". */
#define PROFILE_NO_TEXT 0
/* The label of the root cgroup, whose own path would read as "none". */
#define PROFILE_ROOT_CGROUP "/"

enum profile_unit {
  PROFILE_NANOSECONDS, /* of CPU, or of waiting */
  PROFILE_CYCLES,      /* waited for loads */
  PROFILE_EVENTS,
};

struct profile_event {
  char name[128];
  enum profile_unit unit;
  uint64_t shortest_period; /* the least weight that one sample stood for; 0 before the first */
  uint64_t samples, weight; /* of all its stacks, and of those that did not fit */
};

enum frame_kind { FRAME_USER, FRAME_KERNEL, FRAME_JIT };

/* In a reduced profile, for an address that was known but is of no use. */
#define PROFILE_ANY_ADDRESS 1

/* A JIT frame may have a ticket for an address: see late_names.h. */
struct profile_frame {
  uint64_t address;  /* as the ELF file numbers it; inside the call for a caller; 0 if unknown */
  uint32_t function; /* text, never empty: demangled, or "libfoo.so+0x1a20", or "[unknown]" */
  uint32_t file;     /* text: the mapped path */
  uint32_t build_id; /* text, in hex */
  uint32_t kind;     /* enum frame_kind */
};

/* What sets a stack apart besides its frames. */
struct stack_labels {
  uint32_t event;   /* index in `events` */
  uint32_t process; /* text */
  uint32_t cgroup;  /* text: its own; in older snapshots, the Cgroup scope around it */
  uint32_t task;    /* text: the ITT task that was running */
  uint32_t cut;     /* 1 when the outermost callers are missing */
  uint32_t thread;  /* text: its name, without numbers */
};

/* `frames` lasts until the next stack is added. */
struct profile_stack {
  struct stack_labels labels;
  const uint32_t *frames; /* leaf first */
  size_t depth;           /* at least 1 */
  uint64_t samples, weight;
};

struct profile;

/* Decides what is kept of each stack, in place of all of it. See profile/reduced.h. */
struct profile_reducer {
  bool (*count)(struct profile *profile, const struct profile_stack *stack); /* false: no room */
  void (*flush)(struct profile *profile); /* counts what it put off during an import */
  void (*destroy)(struct profile_reducer *reducer);
  bool needs_addresses;
};

/* Sees each stack that has frames, as it is added. */
struct profile_observer {
  void (*observe)(struct profile_observer *observer, const struct profile *profile,
                  const struct profile_stack *stack);
};

/* Puts other frames in the place of each stack's, before anything else sees it. It may add frames
 * and texts, and returns the new depth. */
struct profile_expander {
  size_t (*expand)(struct profile_expander *expander, struct profile *profile,
                   const uint32_t *frames, size_t depth, uint32_t ret[PROFILE_DEPTH_MAX]);
  /* Whether an address in this frame's file can tell anything that its function does not. */
  bool (*uses_addresses)(struct profile_expander *expander, const struct profile *profile,
                         struct profile_frame frame);
};

struct profile {
  uint64_t serial; /* never the same for two profiles of a process, so ids can be cached */
  struct profile_event events[PROFILE_EVENTS_MAX];
  size_t event_count;
  struct intern texts, frames, stacks; /* their `count` bounds the ids */
  struct profile_reducer *reducer;     /* owned; NULL keeps whole stacks */
  struct profile_observer *observer;   /* borrowed; may be NULL */
  struct profile_expander *expander;   /* borrowed; may be NULL */
  struct stack_batch *batch;           /* NULL but during an import */
};

int profile_init(struct profile *profile, size_t max_bytes);
void profile_deinit(struct profile *profile);
size_t profile_bytes(const struct profile *profile);

/* These three find or add, and fail with -ENOSPC at the cap or with -ENOMEM. */
int profile_add_event(struct profile *profile, const char *name, enum profile_unit unit,
                      uint32_t *ret);
int profile_add_text(struct profile *profile, const char *text, uint32_t *ret);
int profile_add_frame(struct profile *profile, const struct profile_frame *frame, uint32_t *ret);

/* Adds to the event's totals and to the stack. A stack that does not fit, or has no frames, stays
 * in the totals alone, where readers show it as "other", and is counted as a drop. */
void profile_add_stack(struct profile *profile, const struct profile_stack *stack);
void profile_note_period(struct profile *profile, uint32_t event, uint64_t period);
/* `from` has whole stacks. */
void profile_merge(struct profile *into, const struct profile *from);

/* A table of stacks with their counts, such as a profile's `stacks`. */
struct stack_counts {
  uint64_t samples, weight;
};

void stack_table_init(struct intern *table, size_t max_bytes);
/* Enters a new stack with no counts. False at the cap. */
bool stack_table_find(struct intern *table, const struct profile_stack *stack, uint32_t *ret);
void stack_table_count(struct intern *table, uint32_t id, struct stack_counts more);
/* For a reducer: counts a stack in `stacks` as it is, and in no total. False when it has no room.
 */
bool profile_keep_stack(struct profile *profile, const struct profile_stack *stack);

static inline struct profile_stack stack_table_at(const struct intern *table, uint32_t id) {
  size_t size;
  const struct stack_labels *labels = intern_key(table, id, &size);
  const struct stack_counts *counts = intern_value(table, id);
  return (struct profile_stack){
      .labels = *labels,
      .frames = (const uint32_t *)(labels + 1),
      .depth = (size - sizeof *labels) / sizeof(uint32_t),
      .samples = counts->samples,
      .weight = counts->weight,
  };
}

/* Lasts until the next text is added. */
static inline const char *profile_text(const struct profile *profile, uint32_t id) {
  return intern_key(&profile->texts, id, NULL);
}

static inline struct profile_frame profile_frame_at(const struct profile *profile, uint32_t id) {
  return *(const struct profile_frame *)intern_key(&profile->frames, id, NULL);
}

static inline struct profile_stack profile_stack_at(const struct profile *profile, uint32_t id) {
  return stack_table_at(&profile->stacks, id);
}
