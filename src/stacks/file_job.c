#include "stacks/file_job.h"

int file_job_start(struct file_job *job, struct worker *worker) {
  if (!worker) {
    job->job.run(&job->job);
    job->deliver(job);
    return 0;
  }
  int error = worker_submit(worker, &job->job);
  if (error < 0)
    job->job.destroy(&job->job);
  return error;
}
