/* ping_pong ROUNDS PROCS PROCS: two processes on one CPU, each in the cgroup whose cgroup.procs is
 * named, pass a byte back and forth. Prints the nanoseconds of CPU for each context switch. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void play(const char *procs, long rounds, int from, int to) {
  FILE *file = fopen(procs, "w");
  if (!file || fputs("0", file) < 0 || fclose(file) != 0)
    _exit(1);
  for (char byte; rounds-- > 0;)
    if (read(from, &byte, 1) != 1 || write(to, &byte, 1) != 1)
      _exit(1);
  _exit(0);
}

int main(int argc, char **argv) {
  int pipes[2][2], status;
  cpu_set_t one_cpu;
  CPU_ZERO(&one_cpu);
  CPU_SET(sched_getcpu(), &one_cpu);
  if (argc != 4 || sched_setaffinity(0, sizeof one_cpu, &one_cpu) < 0 || pipe(pipes[0]) < 0 ||
      pipe(pipes[1]) < 0 || write(pipes[0][1], "", 1) != 1)
    return 1;
  long rounds = atol(argv[1]);
  for (int side = 0; side < 2; side++)
    if (fork() == 0)
      play(argv[2 + side], rounds, pipes[side][0], pipes[!side][1]);
  while (wait(&status) > 0)
    if (status != 0)
      return 1;
  struct rusage used;
  getrusage(RUSAGE_CHILDREN, &used);
  double microseconds = 1e6 * (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
                        (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec);
  printf("%.1f\n", 1e3 * microseconds / (2 * (double)rounds));
  return 0;
}
