/* The top-down tree: its nodes, their parents and their thresholds, from conf/topdown-tree.json.
 * All CPU models share it, so that a name means the same on each host and in every report. A model
 * adds the formulas, and the events that locate a node in the code. */
#pragma once

#include "counters/results.h"

#include <stdbool.h>

#define TREE_NODES_MAX 48
#define TREE_LEVELS 3
#define TREE_NAME_SIZE 32
/* The stack event that follows the flagged node. A profile keeps the samples of each node apart,
 * under this prefix and the node's name, because they count different things. */
#define BOTTLENECK_EVENT "bottleneck"
#define BOTTLENECK_PREFIX BOTTLENECK_EVENT ":"

/* Levels 1 and 2 are shares of slots, and add up. Level 3 is shares of cycles, which overlap. The
 * file explains the fields that it sets. */
struct tree_node {
  size_t index;
  int level;
  enum counter_family family;
  char name[TREE_NAME_SIZE];
  char slots_name[sizeof "slots_" + TREE_NAME_SIZE]; /* of its count, at level 1 */
  char stacks_name[sizeof BOTTLENECK_PREFIX + TREE_NAME_SIZE];
  char title[32], meaning[96], advice[128];
  const struct tree_node *parent, *remainder_of; /* or NULL */
  double threshold;                              /* NAN for none */
  bool flagged_alone, flags_parent, optional, useful;
};

/* Each node is followed by its descendants. */
struct tree {
  struct tree_node nodes[TREE_NODES_MAX];
  size_t count;
  const struct tree_node *frontend_bound, *memory_bound,
      *retiring; /* the code has rules for them */
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define tree_for_each(node, tree)                                                                  \
  for (const struct tree_node *node = (tree)->nodes; node < (tree)->nodes + (tree)->count; node++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern const char builtin_tree[];

/* It lasts for good, and any thread may ask. NULL for want of memory. */
const struct tree *tree_get(void);
/* NULL when there is no such node. Names are compared as in a dictionary. */
const struct tree_node *tree_find(const struct tree *tree, const char *name);
/* The node that a profile's event was taken for, or NULL for any event but BOTTLENECK_EVENT's. */
const struct tree_node *tree_node_of_stacks(const char *event);

/* `percents` is by node, with NAN for unknown. */
void tree_flag(const struct tree *tree, const double percents[TREE_NODES_MAX],
               bool ret[TREE_NODES_MAX]);
/* The largest flagged node of level 1, its largest flagged child, and so on; then NULL. */
void tree_flagged_path(const struct tree *tree, const double percents[TREE_NODES_MAX],
                       const struct tree_node *ret[TREE_LEVELS]);
