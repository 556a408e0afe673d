/* One run of the program cpustall-symbolizer. collectd ignores SIGCHLD, and its exec plugin reaps
 * any child, so the process is watched by its socket and signalled through a pidfd. */
#pragma once

#include "base/problem.h"

#include <stdint.h>
#include <time.h>

struct symbolizer_process {
  int socket; /* -1 when there is no process */
  int pidfd;  /* negative before Linux 5.3 */
  pid_t pid;
  clockid_t cpu_clock;
};

#define NO_SYMBOLIZER_PROCESS ((struct symbolizer_process){.socket = -1, .pidfd = -1})

/* Blocks until the process says that it has entered its sandbox. */
int symbolizer_process_start(size_t cache_bytes, uint64_t timeout_ns,
                             struct symbolizer_process *ret, struct problem *problem);
/* Does not wait for it to end. */
void symbolizer_process_kill(const struct symbolizer_process *process);
/* Kills and reaps it. Accepts NO_SYMBOLIZER_PROCESS. */
void symbolizer_process_deinit(struct symbolizer_process *process);

bool symbolizer_process_is_alive(const struct symbolizer_process *process);
/* A new socket for requests, or a negative errno. */
int symbolizer_process_connect(const struct symbolizer_process *process);
