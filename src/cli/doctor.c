#include "base/log.h"
#include "cli/collector.h"
#include "cli/command.h"
#include "cli/findings.h"
#include "cli/settings.h"
#include "counters/catalog.h"
#include "monitor/monitor.h"
#include "runtimes/python/copier.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define WORKLOAD_NAMES "frontend, memory, mispredict or bandwidth"

enum { OPTION_JSON = 256, OPTION_VERIFY, OPTION_CONFIG, OPTION_WORKLOAD };

struct request {
  bool json, verify;
  const char *config, *workload;
  bool chosen[WORKLOAD_COUNT];
};

static int take_option(int code, const char *value, void *context,
                       __attribute__((unused)) struct problem *problem) {
  struct request *request = context;
  if (code == OPTION_JSON)
    request->json = true;
  else if (code == OPTION_VERIFY)
    request->verify = true;
  else if (code == OPTION_CONFIG)
    request->config = value;
  else
    request->workload = value;
  return 0;
}

static void describe_target(const struct target *target, char *ret, size_t size) {
  if (target->kind == TARGET_PID)
    snprintf(ret, size, "pid %d", target->pid);
  else if (target->kind == TARGET_CGROUP)
    snprintf(ret, size, "cgroup %s", target->cgroup);
  else
    snprintf(ret, size, "host");
}

static int describe_cpu(const struct options *options, char *ret, size_t size) {
  struct catalog *catalog;
  int error = catalog_create(&options->counters, &catalog);
  if (error < 0)
    return error;
  snprintf(ret, size, "%s", catalog_describe(catalog));
  catalog_destroy(catalog);
  return 0;
}

/* Listens on a socket of its own, since a running plugin may hold the configured one. */
static void diagnose_tasks(const struct options *options, struct diagnosis *ret) {
  if (!options->tasks.enable) {
    diagnosis_set(ret, FEATURE_OFF, "not enabled; see <Tasks> in collectd-cpustall(5)");
    return;
  }
  struct collector collector;
  if (collector_init(&collector, ret) < 0)
    return;
  struct task_options trial = options->tasks;
  trial.socket = collector.socket;
  struct tasks *tasks;
  if (tasks_create(&trial, &options->target, &tasks, ret) == 0)
    tasks_destroy(tasks);
  if (ret->state == FEATURE_WORKING)
    diagnosis_set(ret, FEATURE_WORKING, "for programs started with " COLLECTOR_VARIABLE "=%s",
                  collector.library);
  collector_deinit(&collector);
}

static void diagnose_python(const struct options *options, struct diagnosis *ret) {
  if (options->stacks.enable && options->stacks.runtimes)
    copier_diagnose(ret);
  else
    diagnosis_set(ret, FEATURE_OFF, "not enabled; see Runtimes in collectd-cpustall(5)");
}

/* From here on, what the monitor would log is among the findings. */
static void log_errors_alone(enum log_level level, const char *message) {
  if (level == LOG_LEVEL_ERROR)
    fprintf(stderr, "cpustall: %s\n", message);
}

/* NULL for the defaults. Verification is about the hardware, so the host's settings stay out. */
static const char *choose_config(const struct request *request) {
  if (request->config || request->verify)
    return request->config;
  return daemon_config_is_usable(daemon_system_config()) ? daemon_system_config() : NULL;
}

static int examine(const struct request *request, struct options *options, struct findings *ret,
                   struct problem *problem) {
  ret->config = choose_config(request);
  int error = ret->config ? settings_read(ret->config, options, problem) : 0;
  if (error < 0)
    return error;
  uname(&ret->system);
  describe_target(&options->target, ret->target, sizeof ret->target);
  error = describe_cpu(options, ret->cpu, sizeof ret->cpu);
  log_set_sink(log_errors_alone);
  if (error >= 0)
    error = monitor_diagnose(options, ret->features);
  if (error >= 0)
    error =
        daemon_examine(request->config ? request->config : daemon_system_config(), &ret->daemon);
  if (error >= 0)
    error = jit_hints_find(&options->target, &ret->jits);
  if (error < 0)
    return problem_set(problem, error, "%s", strerror(-error));
  diagnose_tasks(options, &ret->features[FEATURE_TASKS]);
  diagnose_python(options, &ret->python);
  ret->verified = request->verify;
  return request->verify ? verify(request->chosen, options, &ret->verification, problem) : 0;
}

static enum status examine_and_print(const struct request *request) {
  struct options options;
  CLEANUP_FREE struct findings *findings = calloc(1, sizeof *findings);
  if (!findings || options_init(&options) < 0)
    return command_fail("%s", strerror(ENOMEM));
  struct problem problem;
  int error = examine(request, &options, findings, &problem);
  options_deinit(&options);
  if (error < 0)
    return command_fail("%s", problem.text);
  if (!request->json)
    findings_print_text(findings);
  else if (findings_print_json(findings) < 0)
    return command_fail("%s", strerror(ENOMEM));
  return !request->verify || findings_passed(findings) ? STATUS_DONE : STATUS_FAILED;
}

static enum status reject_workload(const char *name) {
  return command_misused(&doctor_command, "a workload is " WORKLOAD_NAMES ", not '%s'", name);
}

static enum status run_workload(const char *name) {
  enum workload workload = workload_find(name);
  if (workload == WORKLOAD_COUNT)
    return reject_workload(name);
  int error = workload_run(workload);
  return error < 0 ? command_fail("workload %s: %s", name, strerror(-error)) : STATUS_DONE;
}

static enum status run(int argc, char **argv) {
  static const struct option options[] = {{"json", no_argument, NULL, OPTION_JSON},
                                          {"verify", no_argument, NULL, OPTION_VERIFY},
                                          {"config", required_argument, NULL, OPTION_CONFIG},
                                          {"workload", required_argument, NULL, OPTION_WORKLOAD},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
  static const struct option_set set = {.letters = "", .options = options, .take = take_option};
  struct request request = {0};
  enum status status;
  if (!command_read_options(&doctor_command, &set, argc, argv, &request, &status))
    return status;
  if (optind < argc && !request.verify)
    return command_misused(&doctor_command, "doctor takes '%s' only as a workload for --verify",
                           argv[optind]);
  if (request.workload && (request.verify || request.json || request.config))
    return command_misused(&doctor_command, "--workload goes with no other option");
  if (request.workload)
    return run_workload(request.workload);
  for (size_t i = 0; i < WORKLOAD_COUNT; i++)
    request.chosen[i] = optind == argc;
  for (int i = optind; i < argc; i++) {
    if (workload_find(argv[i]) == WORKLOAD_COUNT)
      return reject_workload(argv[i]);
    request.chosen[workload_find(argv[i])] = true;
  }
  return examine_and_print(&request);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "say what this machine can measure, and why not the rest",
    .help = "Usage: cpustall doctor [OPTION]... [--verify [WORKLOAD]...]\n"
            "Say for each signal whether it works here, and if not, why and what to do.\n"
            "Then say whether collectd is running, and when it last stored a snapshot.\n"
            "Run it as the user that collectd runs as.\n\n"
            "  --config FILE       use this collectd.conf and its daemon, not the system's\n"
            "  --json              print JSON\n"
            "  --verify            also run workloads with a known bottleneck, check that the\n"
            "                      measurements name it, and compare with perf stat; the exit\n"
            "                      status is 1 unless that passes\n"
            "  --workload WORKLOAD only run one, unmeasured:\n"
            "                      " WORKLOAD_NAMES "\n",
    .run = run,
};
