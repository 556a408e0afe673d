#include "cli/command.h"
#include "cli/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static enum status run(int argc, char **argv) {
  static const struct option long_options[] = {{"help", no_argument, NULL, 'h'}, {0}};
  static const struct option_set set = {.letters = "", .options = long_options};
  enum status status;
  if (!command_read_options(&check_command, &set, argc, argv, NULL, &status))
    return status;
  if (argc - optind != 1)
    return command_misused(&check_command, "check takes one FILE, a collectd.conf");
  struct options options;
  if (options_init(&options) < 0)
    return command_fail("%s", strerror(ENOMEM));
  struct problem problem;
  int error = settings_read(argv[optind], &options, &problem);
  options_deinit(&options);
  if (error < 0)
    return command_fail("%s", problem.text);
  printf("%s: cpustall's settings are valid\n", argv[optind]);
  return STATUS_DONE;
}

const struct command check_command = {
    .name = "check",
    .summary = "check cpustall's blocks in a collectd.conf",
    .help = "Usage: cpustall check FILE\n"
            "Check the <Plugin cpustall> blocks of a collectd.conf, and of the files that it\n"
            "includes, by the plugin's own rules. 'collectd -t' does not look inside them.\n",
    .run = run,
};
