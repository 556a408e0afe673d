/* Where drilling down stands after an interval. All zero is nothing known. */
#pragma once

#include "counters/bottleneck.h"

#include <stddef.h>

struct drill_status {
  bool has_topdown; /* in this interval */
  struct bottleneck bottleneck;
  const struct tree_node *located; /* the node to take stacks on from now, or NULL */
  bool wants_counters;             /* for the children of a flagged node */
  size_t spare_counters;           /* that it has for them */
};
