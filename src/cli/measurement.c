#include "cli/measurement.h"

#include "base/clock.h"
#include "cli/input.h"
#include "profile/late_names.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define INTERVAL_NS NS_PER_S
#define TURN_NS (10 * NS_PER_MS)
/* Drilling down begins with quick steps, for a brief command, and slows as the command goes on. */
#define DRILL_STEP_NS_MIN (20 * NS_PER_MS)
#define DRILL_STEP_NS_MAX (250 * NS_PER_MS)
#define DRILL_STEP_DIVISOR 32 /* of the time since the start */
/* How long an interrupted command has to end before the report is made without it. */
#define GRACE_NS (2 * NS_PER_S)
#define FILE_TIMEOUT_NS (30 * NS_PER_S)

static void add_recording(struct measurement *measurement, const struct recording *part) {
  struct profile *merged = &measurement->recording->profile;
  timeline_begin_part(measurement->timeline, merged);
  recording_append(measurement->recording, part);
  timeline_end_part(measurement->timeline, merged, part, part->profile.events,
                    part->profile.event_count);
}

static void add_interval(const struct interval *interval, void *context) {
  struct measurement *measurement = context;
  if (interval->recording)
    add_recording(measurement, interval->recording);
  for (size_t i = 0; i < FEATURE_COUNT; i++)
    if (interval->health.features[i].state >= measurement->features[i].state)
      measurement->features[i] = interval->health.features[i];
  measurement->lowest_frequency = fmin(measurement->lowest_frequency, interval->health.frequency);
}

static uint64_t drill_step_ns(uint64_t start_ns) {
  uint64_t step_ns = (clock_monotonic_ns() - start_ns) / DRILL_STEP_DIVISOR;
  return SMALLER(LARGER(step_ns, DRILL_STEP_NS_MIN), DRILL_STEP_NS_MAX);
}

/* Returns whether the child goes on. */
static bool wait_one_interval(struct monitor *monitor, struct child *child, uint64_t start_ns,
                              struct measurement *measurement) {
  uint64_t end_ns = clock_monotonic_ns() + INTERVAL_NS;
  while (clock_monotonic_ns() < end_ns) {
    bool drills = monitor_drills_by_short_reads(monitor);
    uint64_t step_ns = drills ? drill_step_ns(start_ns) : INTERVAL_NS;
    if (monitor_rotate_counters(monitor))
      step_ns = TURN_NS;
    child_wait(child, SMALLER(clock_monotonic_ns() + step_ns, end_ns));
    if (child->ended || child->interrupted)
      return false;
    if (drills && clock_monotonic_ns() < end_ns)
      monitor_drill(monitor, add_interval, measurement);
  }
  return true;
}

static void follow(struct monitor *monitor, struct child *child, struct measurement *measurement) {
  uint64_t start_ns = clock_monotonic_ns();
  while (wait_one_interval(monitor, child, start_ns, measurement))
    monitor_read(monitor, add_interval, measurement);
  child_wait(child, clock_monotonic_ns() + GRACE_NS);
  monitor_finish(monitor, FILE_TIMEOUT_NS, add_interval, measurement);
  CLEANUP_FREE uint32_t *new_ids = profile_apply_late_names(&measurement->recording->profile);
  if (new_ids)
    timeline_move_frames(measurement->timeline, new_ids);
}

int measurement_take(struct options *options, struct child *child, struct timeline *timeline,
                     struct measurement *ret, struct problem *problem) {
  options->target.kind = TARGET_PID;
  options->target.pid = child->pid;
  options->target.own = true;
  options->snapshots.directory[0] = '\0';
  *ret = (struct measurement){.timeline = timeline, .lowest_frequency = NAN};
  struct monitor *monitor = NULL;
  int error = recording_create(INPUT_RECORDING_MAX_BYTES, &ret->recording);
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
