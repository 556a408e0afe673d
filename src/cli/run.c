#include "base/log.h"
#include "cli/collector.h"
#include "cli/destination.h"
#include "cli/measurement.h"
#include "cli/presentation.h"
#include "cli/settings.h"
#include "counters/catalog.h"
#include "counters/event_name.h"

#include <errno.h>
#include <string.h>

/* Someone is waiting for this one answer, so it may cost more than the daemon's would. */
#define RUN_FREQUENCY 999
#define RUN_MAX_CPU_PERCENT 50
#define RUN_MAX_MEMORY_MIB 1024
#define FREQUENCY_MAX 10000

enum { OPTION_CONFIG = OPTION_FIRST_OF_COMMAND, OPTION_STACK_SIZE };

struct request {
  struct presentation presentation;
  const char *config;
  uint64_t frequency, stack_size; /* 0 when not given */
  const char *events[STACK_EVENTS_MAX];
  size_t event_count;
  char **command;
};

static int take_event(struct request *request, const char *name, struct problem *problem) {
  if (request->event_count == STACK_EVENTS_MAX)
    return problem_set(problem, -E2BIG, "--event may be given %d times at most", STACK_EVENTS_MAX);
  request->events[request->event_count++] = name;
  return event_name_check(name, problem);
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

static int configure(const struct request *request, struct options *options,
                     struct problem *problem) {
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
  error = choose_events(request, options);
  return error < 0 ? problem_set(problem, error, "%s", strerror(-error)) : 0;
}

/* Tried on ourselves, so that a long command does not run for an empty report. */
static int check_stacks(const struct options *options, struct problem *problem) {
  struct options trial = *options;
  trial.target = (struct target){.kind = TARGET_PID, .pid = getpid()};
  trial.probe = false;
  struct diagnosis signals[SIGNAL_COUNT], *stacks = &signals[SIGNAL_STACKS];
  int error = monitor_diagnose(&trial, signals);
  if (error < 0)
    return problem_set(problem, error, "%s", strerror(-error));
  if (stacks->state == SIGNAL_WORKING || stacks->state == SIGNAL_OFF)
    return 0;
  return problem_set(problem, -ENOTSUP, "cannot take stacks: %s%s%s", stacks->reason,
                     stacks->remedy[0] ? ". Remedy: " : "", stacks->remedy);
}

static void join_words(char *const *words, char *ret, size_t size) {
  size_t length = 0;
  for (size_t i = 0; words[i] && length < size; i++)
    length += (size_t)snprintf(ret + length, size - length, "%s%s", i ? " " : "", words[i]);
}

static enum status deliver(struct request *request, const struct measurement *measurement,
                           const struct options *options) {
  if (measurement->lowest_frequency < 0.9 * (double)options->stacks.frequency)
    log_message(LOG_LEVEL_NOTICE, "sampling slowed to %.0f a second, to stay within its CPU budget",
                measurement->lowest_frequency);
  char title[400];
  join_words(request->command, title, sizeof title);
  return presentation_write(&request->presentation, measurement->recording, title);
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
    error = measurement_take(options, &child, &measurement, &problem);
    child_deinit(&child);
  }
  if (collector)
    collector_deinit(collector);
  if (error < 0)
    return command_fail("%s", problem.text);
  enum status status = deliver(request, &measurement, options);
  recording_destroy(measurement.recording);
  if (child_succeeded(&child, &problem) || (child.interrupted && child.ended))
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
  if (configure(request, &options, &problem) < 0 || check_stacks(&options, &problem) < 0)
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
  struct request request = {0};
  enum status status;
  if (!command_read_options(&run_command, &set, argc, argv, &request, &status))
    return status;
  if (optind == argc)
    return command_misused(&run_command, "run takes a COMMAND to measure");
  request.command = argv + optind;
  status = presentation_prepare(&request.presentation, &run_command, NULL);
  if (status == STATUS_DONE)
    status = configure_and_measure(&request);
  presentation_deinit(&request.presentation);
  return status;
}

const struct command run_command = {
    .name = "run",
    .summary = "measure one command, with no collectd, and report on it",
    .help = "Usage: cpustall run [OPTION]... -- COMMAND [ARGUMENT]...\n"
            "Measure COMMAND with its threads and children, and report when it ends or on\n"
            "Ctrl-C. The exit status is 1 when COMMAND fails.\n\n"
            "  -F, --frequency N   samples a second of a busy CPU (999)\n"
            "  --event NAME        what to take stacks on: cpu, frontend, memloads,\n"
            "                      page-faults or any CPU event; may be repeated\n"
            "  --stack-size BYTES  how much of the stack each sample copies (16384)\n"
            "  --config FILE       take other settings from this collectd.conf\n" PRESENTATION_HELP
            "\nExamples:\n"
            "  cpustall run --save before.snapshot -- ./server --benchmark\n"
            "  cpustall run --diff before.snapshot -o change.html -- ./server --benchmark\n",
    .run = run,
};
