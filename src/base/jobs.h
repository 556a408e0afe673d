/* Work that may block goes to a worker if there is one, and is otherwise done on the spot. Either
 * way its result is delivered on the owner's thread. */
#pragma once

#include "base/table.h"
#include "base/worker.h"

struct delivered_job {
  struct job job;
  /* Hands the result over. The job is destroyed afterwards, and also if it is never delivered. */
  void (*deliver)(struct delivered_job *job);
  uint64_t number, started_ns;
};

/* All zero does every job on the spot. */
struct jobs {
  struct worker *worker;
  struct table running; /* by number */
  uint64_t last_number;
};

/* Jobs that are still running are not delivered. Returns as worker_destroy does. */
bool jobs_deinit(struct jobs *jobs, uint64_t timeout_ns);

/* Takes the job. Returns 0 if it was delivered on the spot, and -EINPROGRESS if it will be, with
 * its number in `ret_number`. On any other error it never will. */
int jobs_start(struct jobs *jobs, struct delivered_job *job, uint64_t *ret_number);
/* Delivers those that have finished, and returns whether there were any. */
bool jobs_deliver(struct jobs *jobs);
bool jobs_is_running(const struct jobs *jobs, uint64_t number);
/* Whether one that was started at or after that time is still running. */
bool jobs_are_running_since(const struct jobs *jobs, uint64_t since_ns);
