/* Tells the operator when MaxCpuPercent slows sampling, when it no longer does, and when it cannot
 * be kept. */
#pragma once

#include "monitor/handover.h"

/* All zero has logged nothing. */
struct budget_log {
  bool slowed, overrun; /* as last logged */
  uint64_t slowed_at_ns;
};

void budget_log_update(struct budget_log *log, const struct interval_reply *reply,
                       double max_cpu_percent);
