#include "monitor/monitor.h"

#include "bandwidth/bandwidth.h"
#include "base/clock.h"
#include "base/log.h"
#include "counters/counters.h"
#include "kernel/ring.h"
#include "monitor/budget_log.h"
#include "monitor/feature_log.h"
#include "monitor/memory.h"
#include "monitor/sampler_list.h"
#include "monitor/sampler_thread.h"
#include "monitor/wait_setting.h"
#include "output/snapshots/writer.h"
#include "profile/waiter.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

/* collectd reads straight after init, and twice in a row after a late read. Ratios would then rest
 * on a handful of counts, so a read that comes this soon, and sooner than usual, is passed over. */
#define SHORT_INTERVAL_NS (200 * NS_PER_MS)
/* Writers keep time in milliseconds, so two intervals must not be sent within one. */
#define READ_SPACING_NS NS_PER_MS
/* A read can leave late names to the next, but a flush is asked for all that there is. */
#define READ_NAMES_TIMEOUT_NS (200 * NS_PER_MS)
#define FLUSH_NAMES_TIMEOUT_NS (700 * NS_PER_MS)
/* All the timeouts of a shutdown share this, which leaves a quarter of its 2 s for the work. */
#define SHUTDOWN_TIMEOUT_NS (1500 * NS_PER_MS)
/* Of that, what the file threads may take: to name the last samples, and then to end. */
#define LAST_NAMES_TIMEOUT_NS (100 * NS_PER_MS)
#define FILE_THREAD_TIMEOUT_NS (200 * NS_PER_MS)
/* And the thread that looks at others, which is idle unless it is in a census or stuck. */
#define WAITS_THREAD_TIMEOUT_NS (200 * NS_PER_MS)
/* A file job that takes this long is stuck, not slow. */
#define FILE_STUCK_SECONDS 30

struct monitor {
  pthread_mutex_t mutex;
  const struct options *options;
  struct target target;
  struct catalog *catalog;
  struct counters *counters;
  struct bandwidth *bandwidth;
  struct waits *waits; /* NULL when they are off */
  struct sampler_thread *sampler_thread;
  struct snapshot_writer *snapshots;
  struct recording *unfiled; /* the counters of intervals that had no recording to go into */
  struct recording *flushed; /* what flushes have taken of the running interval; may be NULL */
  struct interval_request request; /* the latest, for a flush to repeat */
  struct cpu_list cpus;
  struct cgroup_list cgroups;
  struct feature_log log;
  struct budget_log budget_log;
  uint64_t shortest_interval_ns;
  uint64_t last_read_ns;        /* monotonic */
  uint64_t read_ended_ns;       /* monotonic */
  uint64_t last_recording_ns;   /* monotonic */
  uint64_t reading_cpu_ns;      /* of all reads so far */
  uint64_t cpu_at_last_read_ns; /* of all our threads */
  double read_ms;
};

/* On failure the last known CPUs and cgroups stand. */
static void find_cpus_and_cgroups(struct monitor *monitor) {
  const struct options *options = monitor->options;
  cpus_select(&options->cpus, &monitor->cpus);
  cgroup_list_match(&monitor->cgroups, &options->cgroup_globs, options->max_cgroups);
}

/* Signals that are short of descriptors each know their own need, but the limit is one. */
static void unite_descriptor_remedies(struct diagnosis features[FEATURE_COUNT]) {
  size_t for_counters = LARGER(features[FEATURE_COUNTERS].descriptors_needed,
                               features[FEATURE_TOPDOWN].descriptors_needed);
  size_t needed = LARGER(features[FEATURE_STACKS].descriptors_needed,
                         features[FEATURE_MEMLOADS].descriptors_needed);
  if (needed != DESCRIPTORS_BEYOND_REACH)
    needed += for_counters + features[FEATURE_BANDWIDTH].descriptors_needed;
  for (int feature = 0; feature < FEATURE_COUNT; feature++)
    if (features[feature].descriptors_needed)
      perf_advise_descriptors(needed, &features[feature]);
}

static void diagnose_counters(const struct monitor *monitor, struct health *health) {
  counters_diagnose(monitor->counters, &health->features[FEATURE_COUNTERS],
                    &health->features[FEATURE_TOPDOWN]);
  health->features[FEATURE_BANDWIDTH] = *bandwidth_diagnosis(monitor->bandwidth);
  unite_descriptor_remedies(health->features);
}

static struct wait_report read_waits(struct monitor *monitor) {
  struct wait_report report = {0};
  if (monitor->waits)
    waits_read(monitor->waits, &monitor->cgroups, &report);
  return report;
}

static void log_locked_memory(const struct options *options) {
  bool has_rings = options->stacks.enable || options->memloads.enable;
  if (has_rings && !options->target.own && rings_need_cap_setuid())
    log_message(LOG_LEVEL_NOTICE,
                "the sample rings count against root's locked memory, which on some kernels makes "
                "io_uring fail in other root processes. Remedy: grant CAP_SETUID, or run collectd "
                "as another user");
}

static void log_pid_namespace(const struct target *target) {
  if (target_may_be_out_of_sight(target))
    log_message(LOG_LEVEL_NOTICE,
                "collectd is in a pid namespace, so processes outside it get no names and no "
                "waits. Remedy: give its container the host's, with hostPID or --pid=host");
}

static int leave_counters_to_samplers(struct monitor *monitor) {
  struct sampler_demand demand;
  int error =
      sampler_list_find_demand(monitor->options, &monitor->target, monitor->catalog, &demand);
  counters_share_with(monitor->counters, &demand);
  return error;
}

static int start(struct monitor *monitor, struct health *ret_health) {
  const struct options *options = monitor->options;
  int error = recording_create(memory_for_recording(options), &monitor->unfiled);
  if (error == 0)
    error = catalog_create(&options->counters, &monitor->catalog);
  if (error == 0)
    error =
        counters_create(&options->counters, &monitor->target, monitor->catalog, &monitor->counters);
  if (error == 0)
    error = leave_counters_to_samplers(monitor);
  if (error == 0)
    error = bandwidth_create(options, catalog_cpu(monitor->catalog), &monitor->bandwidth);
  if (error == 0 && options->snapshots.directory && options->snapshots.directory[0])
    error = snapshot_writer_create(&options->snapshots, memory_for_snapshots(options),
                                   &monitor->snapshots);
  if (error < 0)
    return error;
  log_message(LOG_LEVEL_INFO, "%s", catalog_describe(monitor->catalog));
  log_locked_memory(options);
  log_pid_namespace(&monitor->target);
  find_cpus_and_cgroups(monitor);
  if (options->cgroup_globs.count && !monitor->cgroups.count)
    log_message(LOG_LEVEL_NOTICE, "no cgroup matches Cgroup yet; looking again each interval");
  struct wait_setting wait_setting = wait_setting_from(options, &monitor->target, &monitor->cpus);
  error = options->waits.enable ? waits_create(&wait_setting, &monitor->waits) : 0;
  if (error < 0)
    return error;
  monitor->request = (struct interval_request){.cpus = monitor->cpus, .cgroups = monitor->cgroups};
  /* Whatever opens first gets the descriptors. A process's samplers make do with what its
   * counters leave. Elsewhere they need few, while counters for many cgroups could take all. */
  bool counters_first = monitor->target.kind == TARGET_PID;
  if (counters_first)
    counters_read(monitor->counters, &monitor->cpus, &monitor->cgroups);
  monitor->request.pmu = counters_pmu_usage(monitor->counters);
  error = sampler_thread_create(options, &monitor->target, monitor->catalog, monitor->waits,
                                &monitor->request, &monitor->sampler_thread, ret_health);
  if (error == 0)
    bandwidth_read(monitor->bandwidth, &monitor->cpus);
  if (error == 0 && !counters_first)
    counters_read(monitor->counters, &monitor->cpus, &monitor->cgroups);
  monitor->last_read_ns = clock_monotonic_ns();
  monitor->last_recording_ns = monitor->last_read_ns;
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
  target_pin(&monitor->target);
  struct health health;
  int error = start(monitor, &health);
  if (error < 0) {
    monitor_destroy(monitor);
    return error;
  }
  diagnose_counters(monitor, &health);
  health.features[FEATURE_WAITS] = read_waits(monitor).diagnosis;
  feature_log_update(&monitor->log, health.features);
  *ret = monitor;
  return 0;
}

/* Samples that were never meant to have callers say nothing about unwinding, and nor do the
 * waits that ended before their stacks were copied. */
static double complete_stacks_percent(const struct profile *profile) {
  uint64_t complete = 0;
  uint64_t all = 0;
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    const struct profile_event *event = &profile->events[stack.labels.event];
    if (event->unit == PROFILE_CYCLES || profile_event_is_wait(event))
      continue;
    all += stack.samples;
    if (!stack.labels.cut)
      complete += stack.samples;
  }
  return all ? 100.0 * (double)complete / (double)all : NAN;
}

/* The span is measured by the monotonic clock, so it stays true when the wall clock steps. It ends
 * at `now_ns`, when its samples were asked for, however long their names have taken since. */
static void label(struct monitor *monitor, struct recording *recording, uint64_t now_ns) {
  uint64_t since_ns = clock_monotonic_ns() - now_ns;
  uint64_t wall_ns = clock_wall_ns();
  recording->end_ns = wall_ns - SMALLER(since_ns, wall_ns);
  recording->start_ns =
      recording->end_ns - SMALLER(now_ns - monitor->last_recording_ns, recording->end_ns);
  monitor->last_recording_ns = now_ns;
  if (monitor->options->hostname)
    snprintf(recording->host, sizeof recording->host, "%s", monitor->options->hostname);
  else
    gethostname(recording->host, sizeof recording->host - 1);
}

/* The whole interval, given the part that no flush has taken. Either may be NULL. */
static const struct recording *whole_interval(struct monitor *monitor,
                                              const struct recording *rest) {
  if (!monitor->flushed || !rest)
    return rest;
  recording_append(monitor->flushed, rest);
  return monitor->flushed;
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

static void complete_health(struct monitor *monitor, struct interval_reply *reply,
                            const struct snapshot_status *snapshots, uint64_t now_ns) {
  struct health *health = &reply->health;
  if (health->file_wait_seconds > FILE_STUCK_SECONDS) {
    struct diagnosis *stacks = &health->features[FEATURE_STACKS];
    diagnosis_set(stacks, FEATURE_BROKEN,
                  "reading a program's file has hung, so its code has no names");
    diagnosis_set_remedy(stacks, "look for a mount that does not answer");
  }
  diagnose_counters(monitor, health);
  health->features[FEATURE_SNAPSHOTS] = snapshots->diagnosis;
  health->profile_hours = snapshots->hours_kept;
  health->memory_bytes += (double)snapshots->bytes;
  health->file_wait_seconds =
      fmax(health->file_wait_seconds, (double)snapshots->busy_ns / NS_PER_S);
  health->read_ms = monitor->read_ms;
  uint64_t cpu_ns = reply->cpu_ns + snapshots->cpu_ns + monitor->reading_cpu_ns;
  health->cpu_percent = 100.0 * (double)(cpu_ns - monitor->cpu_at_last_read_ns) /
                        (double)(now_ns - monitor->last_read_ns);
  monitor->cpu_at_last_read_ns = cpu_ns;
  monitor->last_read_ns = now_ns;
}

static void end_interval(struct monitor *monitor, uint64_t final_timeout_ns,
                         interval_handler *handler, void *context) {
  uint64_t now_ns = clock_monotonic_ns();
  uint64_t cpu_before_ns = clock_thread_cpu_ns();
  find_cpus_and_cgroups(monitor);
  struct counter_results counters =
      counters_read(monitor->counters, &monitor->cpus, &monitor->cgroups);
  struct bandwidth_results bandwidth = bandwidth_read(monitor->bandwidth, &monitor->cpus);
  struct wait_report waits = read_waits(monitor);
  struct snapshot_status snapshots = {.hours_kept = NAN};
  if (monitor->snapshots)
    snapshot_writer_status(monitor->snapshots, &snapshots);
  monitor->request = (struct interval_request){
      .cpus = monitor->cpus,
      .cgroups = monitor->cgroups,
      .pmu = counters_pmu_usage(monitor->counters),
      .located = counters_drill_status(monitor->counters).located,
      .other_cpu_ns = monitor->reading_cpu_ns + snapshots.cpu_ns,
      .names_timeout_ns = READ_NAMES_TIMEOUT_NS,
      .final_timeout_ns = final_timeout_ns,
      .leave_tasks = final_timeout_ns && !handler,
  };
  struct interval_reply reply;
  sampler_thread_end_interval(monitor->sampler_thread, &monitor->request, &reply);
  file_counters(monitor, counters, reply.recording);
  if (reply.recording)
    label(monitor, reply.recording, now_ns);
  const struct recording *whole = whole_interval(monitor, reply.recording);
  reply.health.complete_stacks_percent = whole ? complete_stacks_percent(&whole->profile) : NAN;
  if (!whole)
    reply.health.named_frames_percent = NAN;
  reply.health.features[FEATURE_WAITS] = waits.diagnosis;
  reply.health.memory_bytes += (double)waits.bytes;
  complete_health(monitor, &reply, &snapshots, now_ns);
  if (!final_timeout_ns) /* at the end, a target that has ended is no news */
    feature_log_update(&monitor->log, reply.health.features);
  if (!monitor->target.own) /* a command's report says so */
    budget_log_update(&monitor->budget_log, &reply, monitor->options->max_cpu_percent);
  struct interval interval = {.counters = counters,
                              .drill = counters_drill_status(monitor->counters),
                              .recording = whole,
                              .cgroups = &monitor->cgroups,
                              .health = reply.health,
                              .waits = waits.results,
                              .bandwidth = bandwidth};
  if (handler)
    handler(&interval, context);
  if (whole) {
    recording_destroy(monitor->flushed);
    monitor->flushed = NULL;
  }
  if (monitor->snapshots && reply.recording)
    snapshot_writer_add(monitor->snapshots, reply.recording);
  else
    recording_destroy(reply.recording);
  monitor->reading_cpu_ns += clock_thread_cpu_ns() - cpu_before_ns;
  monitor->read_ended_ns = clock_monotonic_ns();
  monitor->read_ms = (double)(monitor->read_ended_ns - now_ns) / NS_PER_MS;
}

void monitor_read(struct monitor *monitor, interval_handler *handler, void *context) {
  pthread_mutex_lock(&monitor->mutex);
  uint64_t elapsed_ns = clock_monotonic_ns() - monitor->last_read_ns;
  bool follows_slow_read = clock_monotonic_ns() - monitor->read_ended_ns < READ_SPACING_NS;
  if (elapsed_ns >= monitor->shortest_interval_ns && !follows_slow_read) {
    monitor->shortest_interval_ns = SMALLER(elapsed_ns / 4, SHORT_INTERVAL_NS);
    end_interval(monitor, 0, handler, context);
  }
  pthread_mutex_unlock(&monitor->mutex);
}

void monitor_finish(struct monitor *monitor, uint64_t timeout_ns, interval_handler *handler,
                    void *context) {
  pthread_mutex_lock(&monitor->mutex);
  end_interval(monitor, LARGER(timeout_ns, 1), handler, context);
  pthread_mutex_unlock(&monitor->mutex);
}

/* Counters and tasks are left for the interval's end: reading them would start a new one. */
static void hand_in_running_interval(struct monitor *monitor) {
  uint64_t now_ns = clock_monotonic_ns();
  if (now_ns - monitor->last_recording_ns < SHORT_INTERVAL_NS)
    return;
  if (!monitor->flushed &&
      recording_create(memory_for_recording(monitor->options), &monitor->flushed) < 0)
    return;
  monitor->request.leave_tasks = true;
  monitor->request.names_timeout_ns = FLUSH_NAMES_TIMEOUT_NS;
  struct interval_reply reply;
  sampler_thread_end_interval(monitor->sampler_thread, &monitor->request, &reply);
  if (!reply.recording)
    return;
  label(monitor, reply.recording, now_ns);
  recording_append(monitor->flushed, reply.recording);
  snapshot_writer_add(monitor->snapshots, reply.recording);
}

bool monitor_rotate_counters(struct monitor *monitor) {
  pthread_mutex_lock(&monitor->mutex);
  bool rotated = counters_rotate(monitor->counters);
  pthread_mutex_unlock(&monitor->mutex);
  return rotated;
}

bool monitor_drills_by_short_reads(struct monitor *monitor) {
  pthread_mutex_lock(&monitor->mutex);
  bool drills = counters_drill_by_short_reads(monitor->counters);
  pthread_mutex_unlock(&monitor->mutex);
  return drills;
}

void monitor_drill(struct monitor *monitor, interval_handler *handler, void *context) {
  pthread_mutex_lock(&monitor->mutex);
  file_counters(monitor, counters_read(monitor->counters, &monitor->cpus, &monitor->cgroups), NULL);
  if (counters_drill_status(monitor->counters).located != monitor->request.located)
    end_interval(monitor, 0, handler, context);
  pthread_mutex_unlock(&monitor->mutex);
}

void monitor_flush(struct monitor *monitor) {
  pthread_mutex_lock(&monitor->mutex);
  if (monitor->snapshots) {
    hand_in_running_interval(monitor);
    snapshot_writer_flush(monitor->snapshots);
  }
  pthread_mutex_unlock(&monitor->mutex);
}

/* The last, partial interval belongs in the last snapshot, even if only its counters are in. */
static void hand_in_last_interval(struct monitor *monitor) {
  monitor_finish(monitor, LAST_NAMES_TIMEOUT_NS, NULL, NULL);
  if (!monitor->unfiled->counter_count)
    return;
  label(monitor, monitor->unfiled, monitor->last_read_ns);
  snapshot_writer_add(monitor->snapshots, monitor->unfiled);
  monitor->unfiled = NULL;
}

void monitor_destroy(struct monitor *monitor) {
  if (!monitor)
    return;
  uint64_t deadline_ns = clock_monotonic_ns() + SHUTDOWN_TIMEOUT_NS;
  if (monitor->sampler_thread && monitor->snapshots)
    hand_in_last_interval(monitor);
  /* First, so that closing a large host's events cannot use up the last snapshot's time. */
  snapshot_writer_destroy(monitor->snapshots, clock_ns_until(deadline_ns));
  uint64_t left_ns = clock_ns_until(deadline_ns);
  sampler_thread_destroy(monitor->sampler_thread, SMALLER(left_ns, FILE_THREAD_TIMEOUT_NS));
  left_ns = clock_ns_until(deadline_ns);
  waits_destroy(monitor->waits, SMALLER(left_ns, WAITS_THREAD_TIMEOUT_NS));
  recording_destroy(monitor->unfiled);
  recording_destroy(monitor->flushed);
  bandwidth_destroy(monitor->bandwidth);
  counters_destroy(monitor->counters);
  catalog_destroy(monitor->catalog);
  cgroup_list_deinit(&monitor->cgroups);
  pthread_mutex_destroy(&monitor->mutex);
  free(monitor);
}
