#include "cli/command.h"

#include "base/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct command *const commands[] = {&doctor_command, &check_command, &report_command,
                                                 &stack_command,  &run_command,   &push_command};

static void print_help(FILE *out) {
  fputs("Usage: cpustall COMMAND [OPTION]...\n"
        "Why the CPUs stall, how long memory and tasks take, and where in the code.\n\n",
        out);
  for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
    fprintf(out, "  %-8s%s\n", commands[i]->name, commands[i]->summary);
  fputs("\n'cpustall COMMAND --help' describes one, and 'cpustall --version' names the release.\n"
        "'cpustall --debug COMMAND' also says which files could not be read, and why.\n"
        "Exit status: 0 done, 1 failed, 2 wrong usage.\n",
        out);
}

static enum status dispatch(int argc, char **argv) {
  if (argc > 0 && strcmp(argv[0], "--debug") == 0) {
    log_enable_debug();
    argc--;
    argv++;
  }
  if (argc == 0) {
    print_help(stderr);
    return STATUS_USAGE;
  }
  if (strcmp(argv[0], "--version") == 0) {
    puts("cpustall " CPUSTALL_VERSION);
    return STATUS_DONE;
  }
  bool help =
      strcmp(argv[0], "help") == 0 || strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0;
  if (help && argc == 1) {
    print_help(stdout);
    return STATUS_DONE;
  }
  const char *name = argv[help ? 1 : 0];
  for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
    if (strcmp(name, commands[i]->name) != 0)
      continue;
    if (!help)
      return commands[i]->run(argc, argv);
    fputs(commands[i]->help, stdout);
    return STATUS_DONE;
  }
  return command_misused(NULL, "'%s' is none of doctor, check, report, stack, run and push", name);
}

int main(int argc, char **argv) {
  enum status status = dispatch(argc > 0 ? argc - 1 : 0, argv + 1);
  if (status == STATUS_DONE && (fflush(stdout) != 0 || ferror(stdout)))
    status = command_fail("cannot write to standard output: %s", strerror(errno));
  return (int)status;
}
