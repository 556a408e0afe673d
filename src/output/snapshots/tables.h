/* The profile of one snapshot file, in plain arrays that refer to each other by index. Every entry
 * is checked as it is added, whichever version of the format it came from. Stacks form a tree of
 * nodes, so the tables take memory in proportion to the file. */
#pragma once

#include "profile/profile.h"

/* The caller of an outermost frame. */
#define TABLES_NO_NODE UINT32_MAX

struct table_node {
  uint32_t frame, caller, depth;
};

struct table_stack {
  uint32_t labels, leaf; /* the leaf is a node */
  uint64_t samples, weight;
};

/* All zero but for `bytes_left` is empty. */
struct stack_tables {
  size_t bytes_left;
  /* Their samples and weight are those that no stack accounts for. */
  struct profile_event events[PROFILE_EVENTS_MAX];
  char *characters;
  uint32_t *texts; /* offsets in `characters` */
  struct profile_frame *frames;
  struct stack_labels *labels;
  struct table_node *nodes;
  struct table_stack *stacks;
  size_t event_count, character_count, text_count, frame_count, label_count, node_count,
      stack_count;
  size_t character_capacity, text_capacity, frame_capacity, label_capacity, node_capacity,
      stack_capacity;
  size_t total_depth; /* of all stacks */
};

void tables_deinit(struct stack_tables *tables);

/* Each appends an entry. -EBADMSG when it makes no sense or refers to one that is not there yet,
 * and -EFBIG when `bytes_left` is used up. */
int tables_add_event(struct stack_tables *tables, const struct profile_event *event);
int tables_add_text(struct stack_tables *tables, const char *text);
int tables_add_frame(struct stack_tables *tables, const struct profile_frame *frame);
int tables_add_labels(struct stack_tables *tables, const struct stack_labels *labels);
int tables_add_node(struct stack_tables *tables, uint32_t frame, uint32_t caller);
int tables_add_stack(struct stack_tables *tables, const struct table_stack *stack);

bool tables_fit(const struct stack_tables *tables, const struct profile *into);
/* What finds no room stays in its event's totals. Fails with -ENOMEM alone. */
int tables_add_to(const struct stack_tables *tables, struct profile *into);
