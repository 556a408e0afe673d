#include "monitor/budget_log.h"

#include "base/clock.h"
#include "base/log.h"

/* A load that comes and goes must not fill the log. */
#define SLOWDOWN_SPACING_NS (600 * NS_PER_S)

static void log_slowdown(struct budget_log *log, double slowdown, double max_cpu_percent) {
  uint64_t now_ns = clock_monotonic_ns();
  bool told_lately = log->slowed_at_ns && now_ns - log->slowed_at_ns < SLOWDOWN_SPACING_NS;
  if (slowdown > 1 && !told_lately) {
    log_message(LOG_LEVEL_NOTICE,
                "sampling slowed %.1f times to keep MaxCpuPercent %g; shares and CPU seconds stay "
                "right, but are noisier",
                slowdown, max_cpu_percent);
    log->slowed = true;
    log->slowed_at_ns = now_ns;
  } else if (slowdown <= 1 && log->slowed) {
    log_message(LOG_LEVEL_NOTICE, "sampling is back at its full rate");
    log->slowed = false;
  }
}

void budget_log_update(struct budget_log *log, const struct interval_reply *reply,
                       double max_cpu_percent) {
  log_slowdown(log, reply->slowdown, max_cpu_percent);
  if (reply->fixed_cost_too_high && !log->overrun)
    log_message(LOG_LEVEL_WARNING,
                "MaxCpuPercent %g cannot be kept: counters, series, snapshots and other work that "
                "sampling less does not reduce take over three quarters of it. Remedy: raise it, "
                "lengthen the Interval or measure fewer scopes",
                max_cpu_percent);
  log->overrun = reply->fixed_cost_too_high;
}
