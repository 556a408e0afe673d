/* The top-down hierarchy of a recording, judged by the tree's thresholds. */
#pragma once

#include "counters/tree.h"
#include "recording/recording.h"

struct topdown_row {
  const struct tree_node *node;
  const char *name;
  int level; /* 1 and 2 are shares of slots; 3 of cycles */
  double percent;
  double baseline_percent; /* NAN when unknown */
  double measured_percent; /* of the work, since drilling down takes turns; NAN when unknown */
  double threshold;        /* NAN when Intel gives none */
  bool flagged;
};

/* What was measured, each row followed by its children. */
struct topdown {
  struct topdown_row rows[TREE_NODES_MAX];
  size_t count;
  char reading[320];  /* one line; empty without level 1 */
  const char *advice; /* for the last node of the reading; empty when none is flagged */
};

/* `baseline` may be NULL. */
void topdown_judge(const struct recording *recording, const struct recording *baseline,
                   struct topdown *ret);
/* Instructions per cycle; NAN when unknown. */
double recording_ipc(const struct recording *recording);
