#include "cli/verify.h"

#include "base/drops.h"
#include "cli/measurement.h"
#include "cli/perf_stat.h"
#include "counters/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define LOAD_PERIOD 503
#define LOAD_SAMPLES_MIN 20
#define MEMORY_SHARE_MIN 30
#define MEMORY_CYCLES_MIN 100
#define MEMORY_CYCLES_MAX 3000
/* perf runs the workload a second time, and its shares lack Intel's corrections. */
#define PERF_IPC_TOLERANCE 0.25
#define PERF_POINTS_TOLERANCE 10

static const struct expectation {
  const char *category;
  double least_percent;
  const char *larger_part, *smaller_part; /* of level 2 */
} expectations[WORKLOAD_COUNT] = {
    [WORKLOAD_FRONTEND] = {"frontend_bound", 40, "fetch_latency", "fetch_bandwidth"},
    [WORKLOAD_MEMORY] = {"backend_bound", 50, "memory_bound", "core_bound"},
    /* Refilling the pipeline after each miss counts as frontend bound, hence the lower bar. */
    [WORKLOAD_MISPREDICT] = {"bad_speculation", 20, "branch_mispredicts", "machine_clears"},
};

struct trial {
  enum workload workload;
  struct measurement measurement;
  bool caught_lying; /* in some interval; a short one can pass for true, but proves nothing */
  struct verification *verification;
};

static PRINTF_LIKE(4, 5) void note(const struct trial *trial, const char *name,
                                   enum outcome outcome, const char *format, ...) {
  struct verification *verification = trial->verification;
  if (verification->count == CHECKS_MAX)
    return;
  struct check *check = &verification->checks[verification->count++];
  *check = (struct check){.workload = trial->workload, .name = name, .outcome = outcome};
  verification->totals[outcome]++;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(check->detail, sizeof check->detail, format, arguments);
  va_end(arguments);
}

static enum outcome passes_if(bool condition) {
  return condition ? OUTCOME_PASSED : OUTCOME_FAILED;
}

/* NAN when it was not measured. */
static double figure(const struct trial *trial, enum counter_family family, const char *name) {
  double value;
  bool measured = recording_counter(trial->measurement.recording, family, name, &value);
  return measured && !trial->caught_lying ? value : NAN;
}

static void note_absence(const struct trial *trial, const char *name, enum signal_kind signal) {
  if (trial->caught_lying && signal != SIGNAL_MEMLOADS) {
    note(trial, name, OUTCOME_FAILED, "the PMU gave implausible counts");
    return;
  }
  const struct diagnosis *why = &trial->measurement.signals[signal];
  bool expected = why->state == SIGNAL_WORKING || why->state == SIGNAL_BROKEN;
  note(trial, name, expected ? OUTCOME_FAILED : OUTCOME_SKIPPED, "nothing was measured: %s",
       why->reason);
}

static void check_topdown(const struct trial *trial) {
  const struct expectation *expected = &expectations[trial->workload];
  double share = figure(trial, COUNTER_TOPDOWN, expected->category);
  if (isnan(share)) {
    note_absence(trial, "level_1", SIGNAL_TOPDOWN);
    return;
  }
  char shares[200] = "";
  for (size_t i = 0; i < LEVEL_1_COUNT; i++)
    snprintf(shares + strlen(shares), sizeof shares - strlen(shares), "%s%s %.1f%%", i ? ", " : "",
             level_1_names[i], figure(trial, COUNTER_TOPDOWN, level_1_names[i]));
  note(trial, "level_1", passes_if(share >= expected->least_percent),
       "%s; expected %s of %.0f%% or more", shares, expected->category, expected->least_percent);

  double larger = figure(trial, COUNTER_TOPDOWN_L2, expected->larger_part);
  double smaller = figure(trial, COUNTER_TOPDOWN_L2, expected->smaller_part);
  if (isnan(larger + smaller))
    note(trial, "level_2", OUTCOME_SKIPPED, "%s is not measured here", expected->larger_part);
  else
    note(trial, "level_2", passes_if(larger > smaller),
         "%s %.1f%%, %s %.1f%%; expected the first to be larger", expected->larger_part, larger,
         expected->smaller_part, smaller);
}

static const struct histogram *loads_from(const struct trial *trial, const char *source) {
  return latencies_find(&trial->measurement.recording->latencies, LATENCY_MEMLOAD, source,
                        (struct scope){0});
}

static void check_loads(const struct trial *trial) {
  static const char *const memories[] = {"dram", "remote_dram", "pmem", "cxl"};
  const struct histogram *all = loads_from(trial, "all");
  if (!all || !all->weight) {
    note_absence(trial, "load_source", SIGNAL_MEMLOADS);
    return;
  }
  struct histogram memory = {0};
  for (size_t i = 0; i < ARRAY_LENGTH(memories); i++)
    if (loads_from(trial, memories[i]))
      histogram_merge(&memory, loads_from(trial, memories[i]));
  double share = 100.0 * (double)memory.weight / (double)all->weight, median;
  note(trial, "load_source",
       passes_if(all->samples >= LOAD_SAMPLES_MIN && share >= MEMORY_SHARE_MIN),
       "%.1f%% of %" PRIu64 " slow loads came from memory; expected %d%% or more of %d or more",
       share, all->samples, MEMORY_SHARE_MIN, LOAD_SAMPLES_MIN);
  if (histogram_quantile(&memory, 0.5, &median))
    note(trial, "load_latency",
         passes_if(median >= MEMORY_CYCLES_MIN && median <= MEMORY_CYCLES_MAX),
         "their median took %.0f cycles; expected %d to %d", median, MEMORY_CYCLES_MIN,
         MEMORY_CYCLES_MAX);
}

static void compare_level_1(const struct trial *trial, const struct perf_figures *perf) {
  char shares[200] = "";
  double widest = 0;
  for (size_t i = 0; i < LEVEL_1_COUNT; i++) {
    double gap = fabs(figure(trial, COUNTER_TOPDOWN, level_1_names[i]) - perf->level_1[i]);
    if (isnan(gap)) {
      note(trial, "perf_level_1", OUTCOME_SKIPPED, "%s measured no level 1",
           isnan(perf->level_1[i]) ? "perf" : "cpustall");
      return;
    }
    widest = LARGER(widest, gap);
    snprintf(shares + strlen(shares), sizeof shares - strlen(shares), "%s%s %.1f%%", i ? ", " : "",
             level_1_names[i], perf->level_1[i]);
  }
  note(trial, "perf_level_1", passes_if(widest <= PERF_POINTS_TOLERANCE),
       "perf has %s, up to %.1f points from ours; expected within %d", shares, widest,
       PERF_POINTS_TOLERANCE);
}

static int compare_with_perf(const struct trial *trial, char *const *command,
                             struct problem *problem) {
  double ipc = figure(trial, COUNTER_EVENT, "instructions") /
               figure(trial, COUNTER_EVENT, "unhalted_cycles");
  if (!isfinite(ipc)) {
    note_absence(trial, "perf_ipc", SIGNAL_COUNTERS);
    return 0;
  }
  struct perf_figures perf;
  int error = perf_stat(command, &perf, problem);
  if (error == -EINTR)
    return error;
  if (error < 0) {
    note(trial, "perf_ipc", OUTCOME_SKIPPED, "%s",
         error == -ENOENT ? "perf is not installed" : problem->text);
    return 0;
  }
  note(trial, "perf_ipc", passes_if(fabs(ipc - perf.ipc) <= PERF_IPC_TOLERANCE * perf.ipc),
       "%.3f instructions a cycle, and perf has %.3f; expected within %.0f%%", ipc, perf.ipc,
       100 * PERF_IPC_TOLERANCE);
  compare_level_1(trial, &perf);
  return 0;
}

static int measure(char *const *command, struct options *options, struct measurement *ret,
                   struct problem *problem) {
  struct child child;
  struct child_options how = {
      .command = command, .output_fd = STDERR_FILENO, .error_fd = STDERR_FILENO};
  int error = child_init(&child, &how, problem);
  if (error < 0)
    return error;
  error = measurement_take(options, &child, ret, problem);
  child_deinit(&child);
  if (error < 0 || (!child.interrupted && child_succeeded(&child, problem)))
    return error;
  recording_destroy(ret->recording);
  return child.interrupted ? problem_set(problem, -EINTR, "interrupted") : -EIO;
}

static int verify_workload(enum workload workload, struct options *options,
                           struct verification *into, struct problem *problem) {
  char program[PATH_MAX];
  if (!realpath("/proc/self/exe", program))
    return problem_set(problem, -errno, "cannot find this program: %s", strerror(errno));
  const char *words[] = {program, "doctor", "--workload", workload_name(workload), NULL};
  struct trial trial = {.workload = workload, .verification = into};
  options->memloads.enable = workload == WORKLOAD_MEMORY;
  uint64_t implausible_before = drops_total(DROP_IMPLAUSIBLE_COUNTS);
  int error = measure((char *const *)words, options, &trial.measurement, problem);
  if (error < 0)
    return error;
  trial.caught_lying = drops_total(DROP_IMPLAUSIBLE_COUNTS) > implausible_before;
  check_topdown(&trial);
  if (workload == WORKLOAD_MEMORY)
    check_loads(&trial);
  error = compare_with_perf(&trial, (char *const *)words, problem);
  recording_destroy(trial.measurement.recording);
  return error;
}

/* Sets the obstacle's state to working when there is a PMU that our own processes may use. */
static int find_obstacle(struct options *options, struct diagnosis *ret) {
  struct diagnosis signals[SIGNAL_COUNT];
  options->target.kind = TARGET_PID;
  options->target.pid = getpid();
  int error = monitor_diagnose(options, signals);
  if (error < 0)
    return error;
  *ret = signals[SIGNAL_TOPDOWN];
  struct catalog *catalog;
  error = catalog_create(&options->counters, &catalog);
  if (error < 0)
    return error;
  struct sampling_event cycles;
  struct diagnosis why;
  if (signals[SIGNAL_COUNTERS].state != SIGNAL_WORKING)
    *ret = signals[SIGNAL_COUNTERS];
  else if (catalog_sampling_event(catalog, "cycles", cpu_list_next(&options->cpus, 0), &cycles,
                                  &why) == 0)
    ret->state = SIGNAL_WORKING;
  catalog_destroy(catalog);
  return 0;
}

int verify(const bool chosen[WORKLOAD_COUNT], struct options *options, struct verification *ret,
           struct problem *problem) {
  options->counters.enable = true;
  options->memloads.period = LOAD_PERIOD;
  options->max_cpu_percent = 100;
  options->stacks.enable = options->probe = options->tasks.enable = false;
  string_list_deinit(&options->cgroup_globs);
  cpu_list_read("/sys/devices/system/cpu/online", &options->cpus);
  int error = find_obstacle(options, &ret->obstacle);
  if (error < 0)
    return problem_set(problem, error, "%s", strerror(-error));
  for (enum workload workload = 0; workload < WORKLOAD_COUNT && error >= 0; workload++)
    if (chosen[workload] && ret->obstacle.state == SIGNAL_WORKING)
      error = verify_workload(workload, options, ret, problem);
  return error;
}
