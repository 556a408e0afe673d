/* Tells the operator when a feature starts or stops working: once, not every interval. */
#pragma once

#include "recording/interval.h"

/* All zero has logged nothing. */
struct feature_log {
  struct diagnosis logged[FEATURE_COUNT];
  uint64_t logged_at_ns[FEATURE_COUNT];
};

/* Signals that fail for the same reason share one line. */
void feature_log_update(struct feature_log *log, const struct diagnosis features[FEATURE_COUNT]);
