#include "counters/bottleneck.h"

/* A node on the path counts for this much more, against its threshold and against its siblings. */
#define INCUMBENT_FACTOR 1.15

bool bottleneck_includes(const struct bottleneck *bottleneck, const struct tree_node *node) {
  return node && bottleneck->path[node->level - 1] == node;
}

const struct tree_node *bottleneck_node(const struct bottleneck *bottleneck) {
  for (int level = TREE_LEVELS; level > 0; level--)
    if (bottleneck->path[level - 1])
      return bottleneck->path[level - 1];
  return NULL;
}

void bottleneck_update(struct bottleneck *bottleneck, const struct tree *tree,
                       const double percents[TREE_NODES_MAX],
                       const size_t spacing[TREE_NODES_MAX]) {
  double favoured[TREE_NODES_MAX] = {0};
  tree_for_each (node, tree) {
    favoured[node->index] = percents[node->index];
    if (bottleneck_includes(bottleneck, node))
      favoured[node->index] *= INCUMBENT_FACTOR;
  }
  struct bottleneck next = {0};
  tree_flagged_path(tree, favoured, next.path);
  int fork = 0;
  while (fork < TREE_LEVELS && next.path[fork] == bottleneck->path[fork])
    fork++;
  const struct tree_node *leaving = fork < TREE_LEVELS ? bottleneck->path[fork] : NULL;
  bottleneck->doubts++;
  if (fork == TREE_LEVELS || bottleneck->doubts > (leaving ? spacing[leaving->index] : 1))
    *bottleneck = next;
}
