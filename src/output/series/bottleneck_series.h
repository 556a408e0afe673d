/* Which top-down nodes are flagged, and which of them the event "bottleneck" sampled on. A node
 * that has left is sent once more as 0, so that no database goes on showing it. */
#pragma once

#include "output/series/sender.h"
#include "recording/interval.h"

/* What was last sent. All zero is nothing. */
struct bottleneck_series {
  struct bottleneck flagged;
  const struct tree_node *sampled;
};

void bottleneck_series_send(struct bottleneck_series *series, const struct interval *interval,
                            struct sender *sender);
/* The event of `profile` that stands for "bottleneck": of its nodes, the one with the most samples.
 * Negative when it has none. */
int bottleneck_series_event(const struct profile *profile);
