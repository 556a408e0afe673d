/* soak_worker MICROSECONDS spends that much CPU time, evenly under eight call stacks.
 * soak_worker MICROSECONDS PROGRAM... runs each program in turn with that argument.
 * soak.py makes distinct programs of it by replacing the XXXXXXXX in its names. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#define DISTINCT __attribute__((noinline))

static volatile unsigned long sink;

static DISTINCT void work_XXXXXXXX(void) {
  for (int i = 0; i < 20000; i++)
    sink++;
}

static DISTINCT void descend_XXXXXXXX(unsigned levels) {
  if (levels)
    descend_XXXXXXXX(levels - 1);
  else
    work_XXXXXXXX();
  sink++;
}

int main(int argc, char **argv) {
  for (int i = 2; i < argc; i++) {
    pid_t child;
    if (posix_spawn(&child, argv[i], NULL, NULL, (char *[]){argv[i], argv[1], NULL}, NULL) != 0 ||
        waitpid(child, NULL, 0) < 0)
      return 1;
  }
  if (argc == 2)
    for (clock_t end = clock() + strtol(argv[1], NULL, 10); clock() < end;)
      for (unsigned levels = 0; levels < 8; levels++)
        descend_XXXXXXXX(levels);
  return 0;
}
