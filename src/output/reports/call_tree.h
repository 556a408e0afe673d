/* The stacks of one event, in a recording and its baseline, merged by name from the process down.
 * Folded output is a walk over it. */
#pragma once

#include "output/reports/formats.h"

/* A process, a mark for a cut stack, and the frames. */
#define CALL_TREE_DEPTH_MAX (PROFILE_DEPTH_MAX + 2)
/* The root's id, which as a child or a sibling means "none". */
#define CALL_TREE_ROOT 0

struct call_node {
  uint32_t name;
  uint32_t first_child, next_sibling; /* in the order of their names */
  uint64_t weight[SIDE_COUNT];        /* callees included */
};

struct call_tree {
  struct intern names, nodes;
};

/* Release it even after a failure. */
int call_tree_init(struct call_tree *tree, const struct report *report, uint32_t event);
void call_tree_deinit(struct call_tree *tree);

const struct call_node *call_tree_node(const struct call_tree *tree, uint32_t id);
/* The weight of the stacks that end at this node. */
uint64_t call_tree_own_weight(const struct call_tree *tree, uint32_t id, int side);
