#include "cli/command.h"

#include "base/log.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static PRINTF_LIKE(1, 0) void log_error(const char *format, va_list arguments) {
  char message[1000];
  vsnprintf(message, sizeof message, format, arguments);
  log_message(LOG_LEVEL_ERROR, "%s", message);
}

enum status command_fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  log_error(format, arguments);
  va_end(arguments);
  return STATUS_FAILED;
}

enum status command_misused(const struct command *command, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  log_error(format, arguments);
  va_end(arguments);
  fprintf(stderr, "Try 'cpustall %s%s--help'.\n", command ? command->name : "", command ? " " : "");
  return STATUS_USAGE;
}

static enum status reject_option(const struct command *command, int code, const char *word) {
  if (code == ':')
    return command_misused(command, "%s needs a value", word);
  if (optopt > 0 && optopt < CHAR_MAX && !starts_with(word, "--"))
    return command_misused(command, "%s has no option -%c", command->name, optopt);
  return command_misused(command, "%s has no option %s", command->name, word);
}

bool command_read_options(const struct command *command, const struct option_set *set, int argc,
                          char **argv, void *context, enum status *ret) {
  char letters[32];
  snprintf(letters, sizeof letters, "%s:h%s", set->end_at_operand ? "+" : "", set->letters);
  for (int code; (code = getopt_long(argc, argv, letters, set->options, NULL)) != -1;) {
    struct problem problem;
    if (code == 'h') {
      fputs(command->help, stdout);
      *ret = STATUS_DONE;
    } else if (code == ':' || code == '?') {
      *ret = reject_option(command, code, argv[optind - 1]);
    } else if (set->take(code, optarg, context, &problem) < 0) {
      *ret = command_misused(command, "%s", problem.text);
    } else {
      continue;
    }
    return false;
  }
  return true;
}

int option_number(const char *option, const char *value, uint64_t least, uint64_t most,
                  uint64_t *ret, struct problem *problem) {
  char *end;
  *ret = strtoull(value, &end, 10);
  if (isdigit((unsigned char)value[0]) && !*end && *ret >= least && *ret <= most)
    return 0;
  return problem_set(problem, -EINVAL,
                     "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                     least, most, value);
}
