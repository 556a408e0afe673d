#include "monitor/monitor.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "counters/counters.h"
#include "monitor/companion.h"
#include "monitor/memory.h"
#include "monitor/signal_log.h"
#include "output/snapshots/writer.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>

/* collectd reads straight after init, and twice in a row after a late read. Ratios would then rest
 * on a handful of counts, so a read that comes this soon, and sooner than usual, is passed over. */
#define SHORT_INTERVAL_NS (200 * NS_PER_MS)
/* All the waits of a shutdown share this, which leaves a quarter of its 2 s for the work. */
#define SHUTDOWN_PATIENCE_NS (1500 * NS_PER_MS)
/* Of that, what the file thread may take: to name the last samples, and then to end. */
#define LAST_NAMES_PATIENCE_NS (100 * NS_PER_MS)
#define FILE_THREAD_PATIENCE_NS (200 * NS_PER_MS)
/* A file job that takes this long is stuck, not slow. */
#define FILE_STUCK_SECONDS 30

struct monitor {
  pthread_mutex_t mutex;
  const struct options *options;
  struct target target;
  struct catalog *catalog;
  struct counters *counters;
  struct companion *companion;
  struct snapshot_writer *snapshots;
  struct recording *unfiled; /* the counters of intervals that had no recording to go into */
  struct cpu_list cpus;
  struct cgroup_list cgroups;
  struct signal_log log;
  uint64_t shortest_interval_ns;
  uint64_t last_read_ns;        /* monotonic */
  uint64_t last_recording_ns;   /* monotonic */
  uint64_t reading_cpu_ns;      /* of all reads so far */
  uint64_t cpu_at_last_read_ns; /* of all our threads */
  double read_ms;
};

/* On failure the last known CPUs and cgroups stand. */
static void survey_machine(struct monitor *monitor) {
  const struct options *options = monitor->options;
  cpus_select(&options->cpus, &monitor->cpus);
  cgroup_list_match(&monitor->cgroups, &options->cgroup_globs, options->max_cgroups);
}

static void diagnose_counters(const struct monitor *monitor, struct health *health) {
  counters_diagnose(monitor->counters, &health->signals[SIGNAL_COUNTERS],
                    &health->signals[SIGNAL_TOPDOWN]);
}

static int start(struct monitor *monitor) {
  const struct options *options = monitor->options;
  int error = recording_create(memory_for_recording(options), &monitor->unfiled);
  if (error == 0)
    error = catalog_create(&options->counters, &monitor->catalog);
  if (error == 0)
    error =
        counters_create(&options->counters, &monitor->target, monitor->catalog, &monitor->counters);
  if (error == 0 && options->snapshots.directory && options->snapshots.directory[0])
    error = snapshot_writer_create(&options->snapshots, memory_for_snapshots(options),
                                   &monitor->snapshots);
  if (error < 0)
    return error;
  log_message(LOG_LEVEL_INFO, "%s", catalog_describe(monitor->catalog));
  survey_machine(monitor);
  if (options->cgroup_globs.count && !monitor->cgroups.count)
    log_message(LOG_LEVEL_NOTICE, "no cgroup matches Cgroup yet; looking again each interval");
  struct orders orders = {.cpus = monitor->cpus, .cgroups = monitor->cgroups};
  error =
      companion_create(options, &monitor->target, monitor->catalog, &orders, &monitor->companion);
  /* Last, because counters for many cgroups can take every descriptor that is left. */
  if (error == 0)
    counters_read(monitor->counters, &monitor->cpus, &monitor->cgroups);
  monitor->last_read_ns = monitor->last_recording_ns = clock_monotonic_ns();
  return error;
}

int monitor_create(const struct options *options, struct monitor **ret) {
  struct monitor *monitor = malloc(sizeof *monitor);
  if (!monitor)
    return -ENOMEM;
  *monitor = (struct monitor){.mutex = PTHREAD_MUTEX_INITIALIZER,
                              .options = options,
                              .target = options->target,
                              .shortest_interval_ns = SHORT_INTERVAL_NS,
                              .read_ms = NAN};
  descriptors_raise_limit();
  target_pin(&monitor->target);
  int error = start(monitor);
  if (error < 0) {
    monitor_destroy(monitor);
    return error;
  }
  struct health health;
  companion_health(monitor->companion, &health);
  diagnose_counters(monitor, &health);
  signal_log_update(&monitor->log, health.signals);
  *ret = monitor;
  return 0;
}

/* Samples that were never meant to have callers say nothing about unwinding. */
static double complete_stacks_percent(const struct profile *profile) {
  uint64_t complete = 0, all = 0;
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (profile->events[stack.labels.event].unit == PROFILE_CYCLES)
      continue;
    all += stack.samples;
    complete += stack.labels.cut ? 0 : stack.samples;
  }
  return all ? 100.0 * (double)complete / (double)all : NAN;
}

/* The span is measured by the monotonic clock, so it stays true when the wall clock steps. */
static void label(struct monitor *monitor, struct recording *recording, uint64_t now_ns) {
  recording->end_ns = clock_wall_ns();
  recording->start_ns =
      recording->end_ns - SMALLER(now_ns - monitor->last_recording_ns, recording->end_ns);
  monitor->last_recording_ns = now_ns;
  gethostname(recording->host, sizeof recording->host - 1);
}

/* Without a recording they wait, as the interval's samples do, for the next one. */
static void file_counters(struct monitor *monitor, struct counter_results counters,
                          struct recording *recording) {
  recording_add_counters(monitor->unfiled, counters);
  if (!recording)
    return;
  recording_merge(recording, monitor->unfiled);
  monitor->unfiled->counter_count = 0;
}

static void complete_health(struct monitor *monitor, struct gatherer_report *report,
                            const struct snapshot_status *snapshots, uint64_t now_ns) {
  struct health *health = &report->health;
  if (health->file_wait_seconds > FILE_STUCK_SECONDS) {
    struct diagnosis *stacks = &health->signals[SIGNAL_STACKS];
    diagnosis_set(stacks, SIGNAL_BROKEN,
                  "reading a program's file has hung, so new code has no names");
    diagnosis_set_remedy(stacks, "look for a mount that does not answer");
  }
  diagnose_counters(monitor, health);
  health->signals[SIGNAL_SNAPSHOTS] = snapshots->diagnosis;
  health->profile_hours = snapshots->hours_kept;
  health->memory_bytes += (double)snapshots->bytes;
  health->file_wait_seconds =
      fmax(health->file_wait_seconds, (double)snapshots->busy_ns / NS_PER_S);
  health->read_ms = monitor->read_ms;
  health->complete_stacks_percent =
      report->recording ? complete_stacks_percent(&report->recording->profile) : NAN;
  uint64_t cpu_ns = report->cpu_ns + snapshots->cpu_ns + monitor->reading_cpu_ns;
  health->cpu_percent = 100.0 * (double)(cpu_ns - monitor->cpu_at_last_read_ns) /
                        (double)(now_ns - monitor->last_read_ns);
  monitor->cpu_at_last_read_ns = cpu_ns;
  monitor->last_read_ns = now_ns;
}

static void end_interval(struct monitor *monitor, uint64_t final_patience_ns,
                         interval_handler *handler, void *context) {
  uint64_t now_ns = clock_monotonic_ns(), cpu_before_ns = clock_thread_cpu_ns();
  survey_machine(monitor);
  struct counter_results counters =
      counters_read(monitor->counters, &monitor->cpus, &monitor->cgroups);
  struct snapshot_status snapshots = {.hours_kept = NAN};
  if (monitor->snapshots)
    snapshot_writer_status(monitor->snapshots, &snapshots);
  struct orders orders = {
      .cpus = monitor->cpus,
      .cgroups = monitor->cgroups,
      .cycles = {.ghz = counter_results_find(counters, COUNTER_METRIC, "ghz", 0),
                 .coverage = counter_results_find(counters, COUNTER_METRIC, "coverage_cycles", 1)},
      .other_cpu_ns = monitor->reading_cpu_ns + snapshots.cpu_ns,
      .final_patience_ns = final_patience_ns,
      .leave_tasks = final_patience_ns && !handler,
  };
  struct gatherer_report report;
  companion_end_interval(monitor->companion, &orders, &report);
  file_counters(monitor, counters, report.recording);
  if (report.recording)
    label(monitor, report.recording, now_ns);
  complete_health(monitor, &report, &snapshots, now_ns);
  if (!final_patience_ns) /* at the end, a target that has ended is no news */
    signal_log_update(&monitor->log, report.health.signals);
  if (handler)
    handler(&(struct interval){counters, report.recording, &monitor->cgroups, report.health},
            context);
  if (monitor->snapshots && report.recording)
    snapshot_writer_add(monitor->snapshots, report.recording);
  else
    recording_destroy(report.recording);
  monitor->reading_cpu_ns += clock_thread_cpu_ns() - cpu_before_ns;
  monitor->read_ms = (double)(clock_monotonic_ns() - now_ns) / NS_PER_MS;
}

void monitor_read(struct monitor *monitor, interval_handler *handler, void *context) {
  pthread_mutex_lock(&monitor->mutex);
  uint64_t elapsed_ns = clock_monotonic_ns() - monitor->last_read_ns;
  if (elapsed_ns >= monitor->shortest_interval_ns) {
    monitor->shortest_interval_ns = SMALLER(elapsed_ns / 4, SHORT_INTERVAL_NS);
    end_interval(monitor, 0, handler, context);
  }
  pthread_mutex_unlock(&monitor->mutex);
}

void monitor_finish(struct monitor *monitor, uint64_t patience_ns, interval_handler *handler,
                    void *context) {
  pthread_mutex_lock(&monitor->mutex);
  end_interval(monitor, LARGER(patience_ns, 1), handler, context);
  pthread_mutex_unlock(&monitor->mutex);
}

void monitor_flush(struct monitor *monitor) {
  pthread_mutex_lock(&monitor->mutex);
  if (monitor->snapshots)
    snapshot_writer_flush(monitor->snapshots);
  pthread_mutex_unlock(&monitor->mutex);
}

/* The last, partial interval belongs in the last snapshot, even if only its counters are in. */
static void hand_in_last_interval(struct monitor *monitor) {
  monitor_finish(monitor, LAST_NAMES_PATIENCE_NS, NULL, NULL);
  if (!monitor->unfiled->counter_count)
    return;
  label(monitor, monitor->unfiled, monitor->last_read_ns);
  snapshot_writer_add(monitor->snapshots, monitor->unfiled);
  monitor->unfiled = NULL;
}

void monitor_destroy(struct monitor *monitor) {
  if (!monitor)
    return;
  uint64_t deadline_ns = clock_monotonic_ns() + SHUTDOWN_PATIENCE_NS;
  if (monitor->companion && monitor->snapshots)
    hand_in_last_interval(monitor);
  /* First, so that closing a large host's events cannot use up the last snapshot's time. */
  snapshot_writer_destroy(monitor->snapshots, clock_ns_until(deadline_ns));
  uint64_t left_ns = clock_ns_until(deadline_ns);
  companion_destroy(monitor->companion, SMALLER(left_ns, FILE_THREAD_PATIENCE_NS));
  recording_destroy(monitor->unfiled);
  counters_destroy(monitor->counters);
  catalog_destroy(monitor->catalog);
  cgroup_list_deinit(&monitor->cgroups);
  pthread_mutex_destroy(&monitor->mutex);
  free(monitor);
}
