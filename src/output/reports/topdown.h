/* The top-down hierarchy of a recording, judged by the thresholds that Intel publishes with its
 * metrics (intel/perfmon, TMA 5). */
#pragma once

#include "output/recording.h"

#define TOPDOWN_ROWS_MAX 18

struct topdown_row {
  const char *name;
  int level; /* 1 and 2 are shares of slots; 3, the frontend's causes, of cycles */
  double percent;
  double baseline_percent; /* NAN when unknown */
  double threshold;        /* NAN when Intel gives none */
  bool flagged;
};

/* What was measured, each row followed by its children. */
struct topdown {
  struct topdown_row rows[TOPDOWN_ROWS_MAX];
  size_t count;
  char reading[320]; /* one line; empty without level 1 */
};

/* `baseline` may be NULL. */
void topdown_judge(const struct recording *recording, const struct recording *baseline,
                   struct topdown *ret);
/* Instructions per cycle; NAN when unknown. */
double recording_ipc(const struct recording *recording);
