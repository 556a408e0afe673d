#include "base/clock.h"
#include "base/log.h"
#include "cli/collector.h"
#include "cli/destination.h"
#include "cli/measurement.h"
#include "cli/presentation.h"
#include "cli/settings.h"
#include "counters/catalog.h"
#include "counters/event_name.h"
#include "profile/waiter.h"

#include <errno.h>
#include <string.h>

/* Someone is waiting for this one answer, so it may cost more than the daemon's would. */
#define RUN_FREQUENCY 999
#define RUN_MAX_CPU_PERCENT 50
#define RUN_MAX_MEMORY_MIB 1024
#define FREQUENCY_MAX 10000
/* With fewer samples due than this, chance may explain their absence. */
#define MISSING_SAMPLES_MIN 50

enum { OPTION_CONFIG = OPTION_FIRST_OF_COMMAND, OPTION_STACK_SIZE };

struct request {
  struct presentation presentation;
  const char *config;
  uint64_t frequency, stack_size; /* 0 when not given */
  const char *events[STACK_EVENTS_MAX];
  size_t event_count;
  bool has_default_events; /* neither --event nor --config names any */
  char **command;
};

static int take_event(struct request *request, const char *name, struct problem *problem) {
  if (request->event_count == STACK_EVENTS_MAX)
    return problem_set(problem, -E2BIG, "--event may be given %d times at most", STACK_EVENTS_MAX);
  request->events[request->event_count++] = name;
  return event_name_check(name, problem);
}

static void request_deinit(struct request *request) {
  presentation_deinit(&request->presentation);
}

static int take_option(int code, const char *value, void *context, struct problem *problem) {
  struct request *request = context;
  switch (code) {
  case 'F':
    return option_number("--frequency", value, 1, FREQUENCY_MAX, &request->frequency, problem);
  case OPTION_STACK_SIZE:
    return option_number("--stack-size", value, 8, STACK_SIZE_MAX, &request->stack_size, problem);
  case OPTION_EVENT:
    return take_event(request, value, problem);
  case OPTION_CONFIG:
    request->config = value;
    return 0;
  default:
    return presentation_take_option(&request->presentation, code, value, problem);
  }
}

static bool can_sample_loads(const struct options *options) {
  struct catalog *catalog;
  struct cpu_list cpus;
  if (!options->memloads.enable || cpus_select(&options->cpus, &cpus) < 0 ||
      catalog_create(&options->counters, &catalog) < 0)
    return false;
  struct sampling_event event;
  struct diagnosis why;
  bool can = false;
  cpu_list_for_each (cpu, &cpus)
    can = can || catalog_sampling_event(catalog, "memloads", cpu, &event, &why) == 0;
  catalog_destroy(catalog);
  return can;
}

static int choose_events(const struct request *request, struct options *options) {
  struct string_list *events = &options->stacks.events;
  int error = 0;
  if (request->event_count)
    string_list_deinit(events);
  for (size_t i = 0; error >= 0 && i < request->event_count; i++)
    error = string_list_add(events, request->events[i]);
  if (error >= 0 && !events->count && can_sample_loads(options)) {
    error = string_list_add(events, "cpu");
    if (error >= 0)
      error = string_list_add(events, "memloads");
  }
  return error;
}

/* A report has no place for pressure or for numbers of threads, so only wait stacks are of use. */
static void choose_waits(struct options *options) {
  const struct string_list *events = &options->stacks.events;
  options->waits.enable = false;
  for (size_t i = 0; i < events->count; i++)
    if (strcmp(events->items[i], PROFILE_WAIT_EVENT) == 0)
      options->waits.enable = true;
  options->waits.frequency = options->stacks.frequency;
}

static int configure(struct request *request, struct options *options, struct problem *problem) {
  options->stacks.frequency = RUN_FREQUENCY;
  options->max_cpu_percent = RUN_MAX_CPU_PERCENT;
  options->max_memory_mib = RUN_MAX_MEMORY_MIB;
  int error = request->config ? settings_read(request->config, options, problem) : 0;
  if (error < 0)
    return error;
  options->tasks.enable = false;
  string_list_deinit(&options->cgroup_globs);
  /* The command may well have been placed on an isolated CPU. */
  cpu_list_read("/sys/devices/system/cpu/online", &options->cpus);
  if (request->frequency)
    options->stacks.frequency = request->frequency;
  if (request->stack_size)
    options->stacks.stack_size = request->stack_size / 8 * 8;
  request->has_default_events = !request->event_count && !options->stacks.events.count;
  error = choose_events(request, options);
  choose_waits(options);
  if (options->waits.enable && !(options->stacks.enable && options->stacks.runtimes))
    return problem_set(problem, -EINVAL, "the event wait needs Enable and Runtimes in <Stacks>");
  /* Python's frames would take the place of the interpreter's own, which BOLT needs. */
  if (request->presentation.report.format == REPORT_BOLT && !options->waits.enable)
    options->stacks.runtimes = false;
  return error < 0 ? problem_set(problem, error, "%s", strerror(-error)) : 0;
}

/* Tried on ourselves, so that a long command does not run for an empty report. */
static int check_stacks(const struct options *options, struct problem *problem) {
  struct options trial = *options;
  trial.target = (struct target){.kind = TARGET_PID, .pid = getpid()};
  trial.probe = false;
  trial.waits.enable = false;
  struct diagnosis features[FEATURE_COUNT], *stacks = &features[FEATURE_STACKS];
  int error = monitor_diagnose(&trial, features);
  if (error < 0)
    return problem_set(problem, error, "%s", strerror(-error));
  if (stacks->state == FEATURE_WORKING || stacks->state == FEATURE_OFF)
    return 0;
  return problem_set(problem, -ENOTSUP, "cannot take stacks: %s%s%s", stacks->reason,
                     stacks->remedy[0] ? ". Remedy: " : "", stacks->remedy);
}

/* Where the events are ours to choose, the flagged node is located too, if that can be done. */
static int check_or_extend_stacks(struct options *options, bool are_default,
                                  struct problem *problem) {
  struct string_list *events = &options->stacks.events;
  if (!are_default || events->count == 0)
    return check_stacks(options, problem);
  if (string_list_add(events, BOTTLENECK_EVENT) < 0)
    return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  if (check_stacks(options, problem) == 0)
    return 0;
  free(events->items[--events->count]);
  return check_stacks(options, problem);
}

static void join_words(char *const *words, char *ret, size_t size) {
  size_t length = 0;
  for (size_t i = 0; words[i] && length < size; i++)
    length += (size_t)snprintf(ret + length, size - length, "%s%s", i ? " " : "", words[i]);
}

static enum status deliver(struct request *request, const struct measurement *measurement,
                           const struct options *options, const char *failure) {
  if (measurement->lowest_frequency < 0.9 * (double)options->stacks.frequency)
    log_message(LOG_LEVEL_NOTICE, "sampling slowed to %.0f a second, to stay within its CPU budget",
                measurement->lowest_frequency);
  char title[400];
  join_words(request->command, title, sizeof title);
  const struct diagnosis *topdown = &measurement->features[FEATURE_TOPDOWN];
  struct report_options *report = &request->presentation.report;
  report->command_failure = failure;
  if (topdown->state != FEATURE_WORKING && topdown->reason[0])
    report->no_topdown_reason = topdown->reason;
  return presentation_write(&request->presentation, measurement->recording, title);
}

/* User time alone is compared, since the kernel's may be hidden from us. */
static void warn_of_unsampled_time(const struct child *child,
                                   const struct measurement *measurement) {
  const struct profile *profile = &measurement->recording->profile;
  double sampled_s = 0, used_s = (double)child->user_cpu_ns / NS_PER_S;
  for (size_t i = 0; i < profile->event_count; i++)
    if (strcmp(profile->events[i].name, "cpu") == 0)
      sampled_s = (double)profile->events[i].weight / NS_PER_S;
  if (sampled_s < used_s / 2 && used_s * measurement->lowest_frequency >= MISSING_SAMPLES_MIN)
    log_message(LOG_LEVEL_WARNING,
                "the samples cover only %.2f s of the %.2f s of CPU that %s used. The kernel stops "
                "measuring a process that changes its user by running a set-uid program, and one "
                "that is briefer than a sampling period gets no sample. collectd's Target "
                "\"cgroup\" sees both",
                sampled_s, used_s, child->program);
}

static void warn_of_orphans(const struct child *child) {
  const struct orphans *orphans = &child->orphans;
  if (!orphans->count)
    return;
  char others[48] = "";
  if (orphans->count > 1)
    snprintf(others, sizeof others, " and %zu more", orphans->count - 1);
  log_message(
      LOG_LEVEL_WARNING,
      "%s left process %d (%s)%s running, but the report ends with %s; to measure a daemon, "
      "keep it in the foreground",
      child->program, orphans->first_pid, orphans->first_name, others, child->program);
}

/* What a program reads must not be mixed with what the command prints. */
static int output_for_command(const struct presentation *presentation) {
  bool taken = presentation->report.format != REPORT_TEXT &&
               destination_is_standard_output(presentation->output);
  return taken ? STDERR_FILENO : STDOUT_FILENO;
}

/* `collector` is NULL or ours to release, as soon as the command is over. */
static enum status measure(struct request *request, struct options *options,
                           struct collector *collector) {
  struct child_options how = {.command = request->command,
                              .output_fd = output_for_command(&request->presentation),
                              .error_fd = STDERR_FILENO};
  struct child child;
  struct measurement measurement;
  struct problem problem;
  int error = child_init(&child, &how, &problem);
  if (error >= 0) {
    error =
        measurement_take(options, &child, request->presentation.timeline, &measurement, &problem);
    child_deinit(&child);
  }
  if (collector)
    collector_deinit(collector);
  if (error < 0)
    return command_fail("%s", problem.text);
  bool succeeded = child_succeeded(&child, &problem) || (child.interrupted && child.ended);
  enum status status = deliver(request, &measurement, options, succeeded ? NULL : problem.text);
  warn_of_unsampled_time(&child, &measurement);
  warn_of_orphans(&child);
  recording_destroy(measurement.recording);
  if (succeeded)
    return status;
  log_message(LOG_LEVEL_WARNING, "%s", problem.text);
  return child.interrupted ? status : STATUS_FAILED;
}

static enum status measure_with_tasks(struct request *request, struct options *options) {
  struct collector collector;
  struct diagnosis why;
  if (collector_init(&collector, &why) < 0) {
    log_message(LOG_LEVEL_WARNING, "tasks: %s; %s", why.reason, why.remedy);
    return measure(request, options, NULL);
  }
  if (collector_export(&collector) >= 0 && settings_use_socket(options, collector.socket) >= 0)
    return measure(request, options, &collector);
  collector_deinit(&collector);
  return command_fail("%s", strerror(ENOMEM));
}

static enum status configure_and_measure(struct request *request) {
  struct options options;
  if (options_init(&options) < 0)
    return command_fail("%s", strerror(ENOMEM));
  struct problem problem;
  enum status status;
  if (configure(request, &options, &problem) < 0 ||
      check_or_extend_stacks(&options, request->has_default_events, &problem) < 0)
    status = command_fail("%s", problem.text);
  else
    status = measure_with_tasks(request, &options);
  options_deinit(&options);
  return status;
}

static enum status run(int argc, char **argv) {
  static const struct option options[] = {
      PRESENTATION_OPTIONS,
      {"frequency", required_argument, NULL, 'F'},
      {"stack-size", required_argument, NULL, OPTION_STACK_SIZE},
      {"config", required_argument, NULL, OPTION_CONFIG},
      {"help", no_argument, NULL, 'h'},
      {0}};
  static const struct option_set set = {.letters = PRESENTATION_LETTERS "F:",
                                        .options = options,
                                        .end_at_operand = true,
                                        .take = take_option};
  __attribute__((cleanup(request_deinit))) struct request request = {0};
  enum status status;
  if (!command_read_options(&run_command, &set, argc, argv, &request, &status))
    return status;
  if (optind == argc)
    return command_misused(&run_command, "run takes a COMMAND to measure");
  request.command = argv + optind;
  status = presentation_prepare(&request.presentation, &run_command, NULL);
  if (status != STATUS_DONE)
    return status;
  presentation_expect_whole(&request.presentation);
  return configure_and_measure(&request);
}

const struct command run_command = {
    .name = "run",
    .summary = "measure one command, with no collectd, and report on it",
    .help = "Usage: cpustall run [OPTION]... -- COMMAND [ARGUMENT]...\n"
            "Measure COMMAND with its threads and children, and report when it ends or on\n"
            "Ctrl-C. The exit status is 1 when COMMAND fails.\n\n"
            "  -F, --frequency N   samples a second of a busy CPU, or of waits (999)\n"
            "  --event NAME        what to take stacks on: cpu, wait, bottleneck, frontend,\n"
            "                      memloads, page-faults or any CPU event; may be repeated\n"
            "  --stack-size BYTES  how much of the stack each sample copies (16384)\n"
            "  --config FILE       take other settings from this collectd.conf\n" PRESENTATION_HELP
            "\nExamples:\n"
            "  cpustall run --save before.snapshot -- ./server --benchmark\n"
            "  cpustall run --diff before.snapshot -o change.html -- ./server --benchmark\n",
    .run = run,
};
