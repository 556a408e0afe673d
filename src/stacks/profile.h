/* Counted call stacks over one span of time. A profile owns all of its text, so it can pass to
 * another thread or into a file. Text, frames and stacks each have dense ids. */
#pragma once

#include "base/intern.h"

#define PROFILE_DEPTH_MAX 256
#define PROFILE_EVENTS_MAX 32
/* The id of the empty text, which stands for "none". */
#define PROFILE_NO_TEXT 0

enum profile_unit {
  PROFILE_NANOSECONDS, /* of CPU */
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
  uint32_t cgroup;  /* text: the innermost Cgroup scope that holds the sample */
  uint32_t task;    /* text: the ITT task that was running */
  uint32_t cut;     /* 1 when the outermost callers are missing */
};

/* `frames` lasts until the next stack is added. */
struct profile_stack {
  struct stack_labels labels;
  const uint32_t *frames; /* leaf first */
  size_t depth;           /* at least 1 */
  uint64_t samples, weight;
};

/* The samples that had a function in their stack, but not as their leaf. */
struct profile_caller {
  struct stack_labels labels; /* `cut` is 0 */
  uint32_t function;          /* text */
  uint64_t samples, weight;
};

/* How much of each stack is kept. Distinct stacks never stop coming, while a program has only so
 * many addresses and functions. Only a whole profile can be merged or saved. */
enum profile_detail {
  PROFILE_WHOLE,
  PROFILE_NAMES,  /* stacks lose their addresses; those of their leaves go to `leaves` */
  PROFILE_TOTALS, /* stacks end after their leaves; the other functions go to `callers` */
};

struct profile {
  uint64_t serial; /* never the same for two profiles of a process, so ids can be cached */
  struct profile_event events[PROFILE_EVENTS_MAX];
  size_t event_count;
  struct intern texts, frames, stacks; /* their `count` bounds the ids */
  enum profile_detail detail;          /* set before the first stack */
  struct intern leaves, callers;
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
void profile_merge(struct profile *into, const struct profile *from);

/* Lasts until the next text is added. */
const char *profile_text(const struct profile *profile, uint32_t id);
struct profile_frame profile_frame_at(const struct profile *profile, uint32_t id);
struct profile_stack profile_stack_at(const struct profile *profile, uint32_t id);
/* Stacks whose first frame has its address, and which together hold each sample once. */
size_t profile_leaf_count(const struct profile *profile);
struct profile_stack profile_leaf_at(const struct profile *profile, uint32_t id);
struct profile_caller profile_caller_at(const struct profile *profile, uint32_t id);
