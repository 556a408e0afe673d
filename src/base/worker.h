/* A thread for work that may block on a file, behind a bounded queue. One owner thread submits
 * and collects. A job can outlive its owner, so it holds everything that `run` touches. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WORKER_THREADS_MAX 8

struct job {
  void (*run)(struct job *job);     /* on the worker's thread */
  void (*destroy)(struct job *job); /* for a job that nobody will collect; on either thread */
  /* In a pool, jobs that may hang for the same reason, such as a mount, share a group. */
  uint64_t group;
  struct job *next;
};

struct worker;

int worker_create(const char *thread_name, size_t max_jobs, struct worker **ret);
/* Starts up to WORKER_THREADS_MAX threads as jobs prove slow, so that a stuck job delays no other.
 * One group gets at most half of them. Jobs finish in any order. */
int worker_create_pool(const char *thread_name, size_t max_jobs, struct worker **ret);
/* Lets queued jobs run for up to `timeout_ns`, then leaves a stuck thread to clean up after
 * itself. Returns whether the thread ended. Accepts NULL. */
bool worker_destroy(struct worker *worker, uint64_t timeout_ns);

/* On -EAGAIN, with `max_jobs` not yet collected, the job stays the caller's. */
int worker_submit(struct worker *worker, struct job *job);
/* The oldest finished job, which is the caller's again, or NULL. */
struct job *worker_collect(struct worker *worker);
/* Readable while a finished job awaits collection; in a pool, once a run of quick jobs is over. */
int worker_fd(const struct worker *worker);

/* Any thread may ask these two. */
uint64_t worker_cpu_ns(struct worker *worker);
/* How long the oldest running job has taken; 0 when idle. */
uint64_t worker_busy_ns(struct worker *worker);
