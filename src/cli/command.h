/* What the subcommands have in common: exit statuses, messages and the reading of options. */
#pragma once

#include "base/problem.h"

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>

enum status { STATUS_DONE, STATUS_FAILED, STATUS_USAGE };

struct command {
  const char *name;
  const char *summary;
  const char *help;
  /* argv[0] is the subcommand's name. */
  enum status (*run)(int argc, char **argv);
};

extern const struct command check_command, doctor_command, push_command, report_command,
    run_command, stack_command;

/* Each prints one message and returns its status. `command` is NULL for the program itself. */
enum status command_fail(const char *format, ...) PRINTF_LIKE(1, 2);
enum status command_misused(const struct command *command, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* Takes one option. Fails, with a problem, when it does not like the value. */
typedef int option_handler(int code, const char *value, void *context, struct problem *problem);

struct option_set {
  const char *letters;          /* as for getopt */
  const struct option *options; /* --help is among them, as 'h' */
  bool end_at_operand;          /* what follows belongs to another program */
  option_handler *take;
};

/* Leaves `optind` at the first operand. False when the command is over, with `*ret` its status. */
bool command_read_options(const struct command *command, const struct option_set *set, int argc,
                          char **argv, void *context, enum status *ret);

int option_number(const char *option, const char *value, uint64_t least, uint64_t most,
                  uint64_t *ret, struct problem *problem);
