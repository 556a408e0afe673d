#include "cli/presentation.h"

enum { OPTION_SINCE = OPTION_FIRST_OF_COMMAND, OPTION_UNTIL };

struct request {
  struct input input;
  struct presentation presentation;
};

static void request_deinit(struct request *request) {
  presentation_deinit(&request->presentation);
}

static int take_option(int code, const char *value, void *context, struct problem *problem) {
  struct request *request = context;
  struct input *input = &request->input;
  if (code == OPTION_SINCE)
    return input_set_time(input, &input->since_ns, "--since", value, problem);
  if (code == OPTION_UNTIL)
    return input_set_time(input, &input->until_ns, "--until", value, problem);
  return presentation_take_option(&request->presentation, code, value, problem);
}

static enum status report(struct request *request) {
  struct recording *recording;
  struct problem problem;
  presentation_direct_input(&request->presentation, &request->input);
  if (input_read(&request->input, &recording, &problem) < 0)
    return command_fail("%s", problem.text);
  enum status status =
      presentation_write(&request->presentation, recording, input_name(&request->input));
  recording_destroy(recording);
  return status;
}

static enum status run(int argc, char **argv) {
  static const struct option options[] = {PRESENTATION_OPTIONS,
                                          {"since", required_argument, NULL, OPTION_SINCE},
                                          {"until", required_argument, NULL, OPTION_UNTIL},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
  static const struct option_set set = {
      .letters = PRESENTATION_LETTERS, .options = options, .take = take_option};
  __attribute__((cleanup(request_deinit))) struct request request = {0};
  enum status status;
  if (!command_read_options(&report_command, &set, argc, argv, &request, &status))
    return status;
  if (argc - optind != 1)
    return command_misused(&report_command,
                           "report takes one PATH: a snapshot, a ProfileDir or a perf.data file");
  request.input.path = argv[optind];
  status = presentation_prepare(&request.presentation, &report_command, request.input.path);
  if (status == STATUS_DONE)
    status = report(&request);
  return status;
}

const struct command report_command = {
    .name = "report",
    .summary = "turn snapshots or a perf.data file into text, JSON, pprof or a flame graph",
    .help = "Usage: cpustall report [OPTION]... PATH\n"
            "Report on a snapshot, a ProfileDir, a perf.data file, or - for standard input.\n\n"
            "  --since TIME, --until TIME\n"
            "                      a range of time: 15m (ago), 03:12, '2025-06-01 03:12'\n"
            "  --event NAME        the event to show, such as cpu or memloads\n" PRESENTATION_HELP
            "\nExamples:\n"
            "  cpustall report /var/lib/collectd/cpustall --since 15m\n"
            "  cpustall report perf.data -o flames.html\n",
    .run = run,
};
