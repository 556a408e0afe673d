/* The path down the top-down tree to the flagged node, followed from interval to interval. It has
 * hysteresis, because each move costs a round of turns and breaks up a series of stacks. */
#pragma once

#include "counters/tree.h"

/* All zero is nothing flagged. */
struct bottleneck {
  const struct tree_node *path[TREE_LEVELS]; /* by level, then NULL */
  unsigned doubts;                           /* intervals in a row that pointed elsewhere */
};

/* Once an interval. It takes two measurements in a row to move the path. Both arrays are by node:
 * its share, or NAN, and how many intervals pass between its measurements. */
void bottleneck_update(struct bottleneck *bottleneck, const struct tree *tree,
                       const double percents[TREE_NODES_MAX], const size_t spacing[TREE_NODES_MAX]);
bool bottleneck_includes(const struct bottleneck *bottleneck, const struct tree_node *node);
/* The deepest node of the path, or NULL. */
const struct tree_node *bottleneck_node(const struct bottleneck *bottleneck);
