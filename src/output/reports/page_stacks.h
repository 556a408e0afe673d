/* The stacks of a report and of its baseline in the page's own terms: names in place of frames, and
 * a few spans of time in place of the timeline's slices. */
#pragma once

#include "output/reports/formats.h"
#include "output/reports/tallies.h"

/* The id of the empty name. */
#define PAGE_NO_NAME 0

struct page_labels {
  uint32_t side, event;                            /* the event is the recording's */
  uint32_t cgroup, service, process, thread, task; /* names; the cgroup is the service's own */
};

/* A line of a source file, or else a program that has no lines and the reason. */
struct page_place {
  uint32_t file, line, reason;
};

/* As a key, it ends with its last name. */
struct page_stack {
  uint32_t place;     /* id + 1, or 0 */
  uint32_t own_level; /* of the function whose own time it is, counted from the leaf */
  uint32_t names[PROFILE_DEPTH_MAX + 2]; /* the process, a mark if it is cut, and so to the leaf */
};

struct page_stacks {
  struct intern names;  /* each with bit `1 << kind` set for each frame_kind that has it */
  struct intern places; /* of page_place */
  /* Keyed by page_labels and page_stack. A row's slice is the index + 1 of its span, or 0. */
  struct tallies tallies;
  struct timeline_axis axis;
  struct timeline_slice *spans; /* in order of their starts; none without an axis */
  size_t span_count;
};

/* Release it even after a failure. */
int page_stacks_init(struct page_stacks *stacks, const struct report *report);
void page_stacks_deinit(struct page_stacks *stacks);

static inline const struct page_stack *page_stack_at(const struct page_stacks *stacks, uint32_t id,
                                                     size_t *ret_depth) {
  size_t size;
  const struct page_stack *stack = intern_key(&stacks->tallies.stacks, id, &size);
  *ret_depth = (size - offsetof(struct page_stack, names)) / sizeof *stack->names;
  return stack;
}
