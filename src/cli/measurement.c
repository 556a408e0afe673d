#include "cli/measurement.h"

#include "base/clock.h"
#include "cli/source.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define INTERVAL_NS NS_PER_S
/* How long an interrupted command has to end before the report is made without it. */
#define GRACE_NS (2 * NS_PER_S)
#define FILE_PATIENCE_NS (30 * NS_PER_S)

static void add_interval(const struct interval *interval, void *context) {
  struct measurement *measurement = context;
  if (interval->recording)
    recording_merge(measurement->recording, interval->recording);
  for (size_t i = 0; i < SIGNAL_COUNT; i++)
    if (interval->health.signals[i].state >= measurement->signals[i].state)
      measurement->signals[i] = interval->health.signals[i];
  measurement->lowest_frequency = fmin(measurement->lowest_frequency, interval->health.frequency);
}

static void follow(struct monitor *monitor, struct child *child, struct measurement *measurement) {
  for (;;) {
    child_wait(child, clock_monotonic_ns() + INTERVAL_NS);
    if (child->ended || child->interrupted)
      break;
    monitor_read(monitor, add_interval, measurement);
  }
  child_wait(child, clock_monotonic_ns() + GRACE_NS);
  monitor_finish(monitor, FILE_PATIENCE_NS, add_interval, measurement);
}

int measurement_take(struct options *options, struct child *child, struct measurement *ret,
                     struct problem *problem) {
  options->target.kind = TARGET_PID;
  options->target.pid = child->pid;
  options->target.own = true;
  options->snapshots.directory[0] = '\0';
  *ret = (struct measurement){.lowest_frequency = NAN};
  struct monitor *monitor = NULL;
  int error = recording_create(SOURCE_RECORDING_MAX_BYTES, &ret->recording);
  if (error >= 0)
    error = monitor_create(options, &monitor);
  if (error < 0)
    problem_set(problem, error, "cannot begin to measure: %s", strerror(-error));
  else
    error = child_start(child, problem);
  if (error >= 0)
    follow(monitor, child, ret);
  else
    recording_destroy(ret->recording);
  monitor_destroy(monitor);
  return error;
}
