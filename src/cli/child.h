/* A process that waits to exec, so that it can be measured from its first instruction. While one
 * exists, the signals that end a program are held for child_wait, and we adopt any of its
 * descendants whose parent ends. */
#pragma once

#include "base/problem.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct child_options {
  char *const *command;
  int output_fd; /* becomes its standard output */
  int error_fd;  /* becomes its standard error */
};

/* The descendants that outlive a child, as a daemon does. */
struct orphans {
  size_t count;
  pid_t first_pid;
  char first_name[32];
};

struct child {
  pid_t pid;
  const char *program;
  int channel;      /* -1 once it has been started */
  bool ended;       /* it stays a zombie until child_deinit, so that its pid stays its own */
  int exit_status;  /* when it ended by itself */
  int fatal_signal; /* when it did not */
  bool interrupted; /* we were asked to stop, and so was it */
  /* Set by child_deinit, once it has ended. */
  uint64_t user_cpu_ns; /* its own, and that of the descendants that were waited for */
  struct orphans orphans;
  sigset_t old_mask;
};

/* Call before any thread starts. The child gets the environment as it is now. */
int child_init(struct child *child, const struct child_options *options, struct problem *problem);
/* One that was never started ends; one that runs is left to run. */
void child_deinit(struct child *child);

int child_start(struct child *child, struct problem *problem);
/* Returns when it has ended, when we are interrupted, or at a time of clock_monotonic_ns(). */
void child_wait(struct child *child, uint64_t deadline_ns);
/* Whether it ended with status 0. Otherwise says what became of it. */
bool child_succeeded(const struct child *child, struct problem *problem);
