#include "base/jobs.h"

#include "base/clock.h"

#include <errno.h>

bool jobs_deinit(struct jobs *jobs, uint64_t timeout_ns) {
  table_deinit(&jobs->running);
  bool ended = worker_destroy(jobs->worker, timeout_ns);
  jobs->worker = NULL;
  return ended;
}

int jobs_start(struct jobs *jobs, struct delivered_job *job, uint64_t *ret_number) {
  if (!jobs->worker) {
    job->job.run(&job->job);
    job->deliver(job);
    job->job.destroy(&job->job);
    return 0;
  }
  uint64_t number = ++jobs->last_number;
  job->number = number;
  job->started_ns = clock_monotonic_ns();
  int error = table_put(&jobs->running, number, job);
  if (error == 0)
    error = worker_submit(jobs->worker, &job->job);
  if (error < 0) {
    table_remove(&jobs->running, number);
    job->job.destroy(&job->job);
    return error;
  }
  *ret_number = number;
  return -EINPROGRESS;
}

bool jobs_deliver(struct jobs *jobs) {
  bool any = false;
  while (jobs->worker) {
    struct delivered_job *job = (struct delivered_job *)worker_collect(jobs->worker);
    if (!job)
      break;
    table_remove(&jobs->running, job->number);
    job->deliver(job);
    job->job.destroy(&job->job);
    any = true;
  }
  return any;
}

bool jobs_is_running(const struct jobs *jobs, uint64_t number) {
  return table_get(&jobs->running, number);
}

bool jobs_are_running_since(const struct jobs *jobs, uint64_t since_ns) {
  size_t position = 0;
  const struct delivered_job *job = table_next(&jobs->running, &position);
  while (job && job->started_ns < since_ns)
    job = table_next(&jobs->running, &position);
  return job;
}
