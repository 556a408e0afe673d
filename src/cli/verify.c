#include "cli/verify.h"

#include "base/drops.h"
#include "cli/measurement.h"
#include "cli/perf_stat.h"
#include "cli/verify_bandwidth.h"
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
/* Between two runs of one workload. */
#define RERUN_TOLERANCE 0.25
#define CAUSES_MAX 3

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

/* Below the larger part, the largest node of level 3 is one of these, and is flagged. Cold code
 * misses the cache, the TLB and the branch predictor alike, and CPUs differ in which costs most. */
static const char *const expected_causes[WORKLOAD_COUNT][CAUSES_MAX] = {
    [WORKLOAD_FRONTEND] = {"icache", "itlb", "branch_resteers"},
    [WORKLOAD_MEMORY] = {"l3_miss_bound"},
};

struct trial {
  enum workload workload;
  struct measurement measurement;
  bool caught_lying; /* in some interval; a short one can pass for true, but proves nothing */
  struct verification *verification;
};

static PRINTF_LIKE(4, 5) void note(const struct trial *trial, const char *name,
                                   enum outcome outcome, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  verification_vnote(trial->verification, trial->workload, name, outcome, format, arguments);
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

static void note_absence(const struct trial *trial, const char *name, enum feature_kind feature) {
  if (trial->caught_lying && feature != FEATURE_MEMLOADS) {
    note(trial, name, OUTCOME_FAILED, "the PMU gave implausible counts");
    return;
  }
  verification_note_absence(trial->verification, trial->workload, name,
                            &trial->measurement.features[feature]);
}

static void check_topdown(const struct trial *trial) {
  const struct expectation *expected = &expectations[trial->workload];
  double share = figure(trial, COUNTER_TOPDOWN, expected->category);
  if (isnan(share)) {
    note_absence(trial, "level_1", FEATURE_TOPDOWN);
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
    note_absence(trial, "load_source", FEATURE_MEMLOADS);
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
    note_absence(trial, "perf_ipc", FEATURE_COUNTERS);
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

static int measure(char *const *command, struct options *options, struct trial *trial,
                   struct problem *problem) {
  struct child child;
  struct child_options how = {
      .command = command, .output_fd = STDERR_FILENO, .error_fd = STDERR_FILENO};
  int error = child_init(&child, &how, problem);
  if (error < 0)
    return error;
  uint64_t implausible_before = drops_total(DROP_IMPLAUSIBLE_COUNTS);
  error = measurement_take(options, &child, NULL, &trial->measurement, problem);
  trial->caught_lying = drops_total(DROP_IMPLAUSIBLE_COUNTS) > implausible_before;
  child_deinit(&child);
  if (error < 0 || (!child.interrupted && child_succeeded(&child, problem)))
    return error;
  recording_destroy(trial->measurement.recording);
  return child.interrupted ? problem_set(problem, -EINTR, "interrupted") : -EIO;
}

static bool is_expected_cause(const struct trial *trial, const struct tree_node *node) {
  const char *const *causes = expected_causes[trial->workload];
  for (size_t i = 0; i < CAUSES_MAX && causes[i]; i++)
    if (strcmp(causes[i], node->name) == 0)
      return true;
  return false;
}

static bool has_all_causes(const struct trial *trial, const struct tree *tree) {
  tree_for_each (node, tree)
    if (is_expected_cause(trial, node) && isnan(figure(trial, node->family, node->name)))
      return false;
  return true;
}

static void judge_level_3(const struct trial *trial, const struct tree *tree, const char *how) {
  const char *parent = expectations[trial->workload].larger_part;
  const struct tree_node *largest = NULL;
  char shares[300] = "", causes[100] = "";
  tree_for_each (node, tree) {
    double percent = figure(trial, node->family, node->name);
    if (is_expected_cause(trial, node))
      snprintf(causes + strlen(causes), sizeof causes - strlen(causes), "%s%s",
               *causes ? " or " : "", node->name);
    if (node->level != 3 || strcmp(node->parent->name, parent) != 0 || isnan(percent))
      continue;
    snprintf(shares + strlen(shares), sizeof shares - strlen(shares), "%s%s %.1f%%",
             largest ? ", " : "", node->name, percent);
    if (!largest || percent > figure(trial, largest->family, largest->name))
      largest = node;
  }
  if (!largest) {
    note_absence(trial, "level_3", FEATURE_TOPDOWN);
    return;
  }
  bool is_flagged = figure(trial, largest->family, largest->name) > largest->threshold;
  note(trial, "level_3", passes_if(is_flagged && is_expected_cause(trial, largest)),
       "%s, %s; expected %s to be the largest, and over its threshold", shares, how, causes);
}

static int model_has_formula(const struct options *options, const char *name) {
  struct catalog *catalog;
  int error = catalog_create(&options->counters, &catalog);
  if (error < 0)
    return error;
  const struct pmu_events *events = catalog_events(catalog, 0, false);
  bool has = events && dictionary_get(&events->model->formulas, name);
  catalog_destroy(catalog);
  return has;
}

/* Where drilling down did not get there, the workload runs again with every node. */
static int check_level_3(const struct trial *trial, char *const *command, struct options *options,
                         struct problem *problem) {
  const char *cause = expected_causes[trial->workload][0];
  if (!cause || trial->caught_lying)
    return 0;
  const struct tree *tree = tree_get();
  int has_formula = tree ? model_has_formula(options, cause) : -ENOMEM;
  if (has_formula < 0)
    return problem_set(problem, has_formula, "%s", strerror(-has_formula));
  if (!has_formula) {
    note(trial, "level_3", OUTCOME_SKIPPED, "%s is not measured here", cause);
    return 0;
  }
  uint64_t level = options->counters.level;
  if (level == 3 || has_all_causes(trial, tree)) {
    judge_level_3(trial, tree, level == LEVEL_AUTO ? "by drilling down" : "by multiplexing");
    return 0;
  }
  struct trial again = {.workload = trial->workload, .verification = trial->verification};
  options->counters.level = 3;
  int error = measure(command, options, &again, problem);
  options->counters.level = level;
  if (error < 0)
    return error;
  judge_level_3(&again, tree, "by multiplexing");
  recording_destroy(again.measurement.recording);
  return 0;
}

static double per_instruction(const struct trial *trial, const char *event) {
  return figure(trial, COUNTER_EVENT, event) / figure(trial, COUNTER_EVENT, "instructions");
}

/* Intel marks the load latency event TakenAlone, which may mean that it disturbs the other general
 * counters. The kernel runs them beside it all the same. */
static int compare_without_loads(const struct trial *trial, char *const *command,
                                 struct options *options, struct problem *problem) {
  if (!loads_from(trial, "all"))
    return 0;
  struct trial plain = {.workload = trial->workload, .verification = trial->verification};
  options->memloads.enable = false;
  int error = measure(command, options, &plain, problem);
  if (error < 0)
    return error;
  double with = per_instruction(trial, "uops_undelivered");
  double without = per_instruction(&plain, "uops_undelivered");
  recording_destroy(plain.measurement.recording);
  if (plain.caught_lying)
    note_absence(&plain, "beside_loads", FEATURE_COUNTERS);
  else if (!isfinite(without))
    note(trial, "beside_loads", OUTCOME_SKIPPED, "uops_undelivered is not measured here");
  else if (!isfinite(with))
    note(trial, "beside_loads", OUTCOME_FAILED, "uops_undelivered stops while loads are sampled");
  else
    note(trial, "beside_loads", passes_if(fabs(with - without) <= RERUN_TOLERANCE * without),
         "%.3f undelivered uops an instruction while loads are sampled, and %.3f otherwise; "
         "expected within %.0f%%",
         with, without, 100 * RERUN_TOLERANCE);
  return 0;
}

static int verify_workload(enum workload workload, struct options *options,
                           struct verification *into, struct problem *problem) {
  char program[PATH_MAX];
  if (!realpath("/proc/self/exe", program))
    return problem_set(problem, -errno, "cannot find this program: %s", strerror(errno));
  const char *words[] = {program, "doctor", "--workload", workload_name(workload), NULL};
  struct trial trial = {.workload = workload, .verification = into};
  options->memloads.enable = workload == WORKLOAD_MEMORY;
  int error = measure((char *const *)words, options, &trial, problem);
  if (error < 0)
    return error;
  check_topdown(&trial);
  error = check_level_3(&trial, (char *const *)words, options, problem);
  if (error == 0 && workload == WORKLOAD_MEMORY) {
    check_loads(&trial);
    error = compare_without_loads(&trial, (char *const *)words, options, problem);
  }
  if (error == 0)
    error = compare_with_perf(&trial, (char *const *)words, problem);
  recording_destroy(trial.measurement.recording);
  return error;
}

/* Sets the obstacle's state to working when there is a PMU that our own processes may use. */
static int find_obstacle(struct options *options, struct diagnosis *ret) {
  struct diagnosis features[FEATURE_COUNT];
  options->target.kind = TARGET_PID;
  options->target.pid = getpid();
  int error = monitor_diagnose(options, features);
  if (error < 0)
    return error;
  *ret = features[FEATURE_TOPDOWN];
  struct catalog *catalog;
  error = catalog_create(&options->counters, &catalog);
  if (error < 0)
    return error;
  struct sampling_event cycles;
  struct diagnosis why;
  if (features[FEATURE_COUNTERS].state != FEATURE_WORKING)
    *ret = features[FEATURE_COUNTERS];
  else if (catalog_sampling_event(catalog, "cycles", cpu_list_next(&options->cpus, 0), &cycles,
                                  &why) == 0)
    ret->state = FEATURE_WORKING;
  catalog_destroy(catalog);
  return 0;
}

int verify(const bool chosen[WORKLOAD_COUNT], struct options *options, struct verification *ret,
           struct problem *problem) {
  options->counters.enable = true;
  options->memloads.period = LOAD_PERIOD;
  options->max_cpu_percent = 100;
  options->stacks.enable = false;
  options->probe = false;
  options->tasks.enable = false;
  string_list_deinit(&options->cgroup_globs);
  cpu_list_read("/sys/devices/system/cpu/online", &options->cpus);
  int error = find_obstacle(options, &ret->obstacle);
  if (error < 0)
    return problem_set(problem, error, "%s", strerror(-error));
  for (enum workload workload = 0; workload < WORKLOAD_COUNT && error >= 0; workload++)
    if (chosen[workload] && ret->obstacle.state == FEATURE_WORKING)
      error = workload == WORKLOAD_BANDWIDTH ? verify_bandwidth(options, ret, problem)
                                             : verify_workload(workload, options, ret, problem);
  return error;
}
