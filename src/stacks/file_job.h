/* Work on files that goes to the worker if there is one, and is otherwise done on the spot. */
#pragma once

#include "base/worker.h"

/* A job that knows how to hand its result over, which ends it. */
struct file_job {
  struct job job;
  void (*deliver)(struct file_job *job);
};

/* A job that is refused is destroyed. */
int file_job_start(struct file_job *job, struct worker *worker);
