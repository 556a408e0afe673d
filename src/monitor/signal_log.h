/* Tells the operator when a signal starts or stops working: once, not every interval. */
#pragma once

#include "output/interval.h"

/* All zero has logged nothing. */
struct signal_log {
  struct diagnosis logged[SIGNAL_COUNT];
  uint64_t logged_at_ns[SIGNAL_COUNT];
};

/* Signals that fail for the same reason share one line. */
void signal_log_update(struct signal_log *log, const struct diagnosis signals[SIGNAL_COUNT]);
