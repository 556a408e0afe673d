#include "base/worker.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/thread.h"
#include "base/util.h"

#include <errno.h>
#include <sys/eventfd.h>

struct job_queue {
  struct job *first, *last;
};

struct worker {
  pthread_t thread;
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  int finished_fd;
  size_t outstanding, max_jobs; /* the owner's alone */
  struct job_queue waiting, finished;
  uint64_t job_started_ns; /* 0 when idle */
  bool stopping, stopped, abandoned;
};

static void queue_push(struct job_queue *queue, struct job *job) {
  job->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = job;
  queue->last = job;
}

static struct job *queue_pop(struct job_queue *queue) {
  struct job *job = queue->first;
  if (job)
    queue->first = job->next;
  return job;
}

static void queue_discard(struct job_queue *queue) {
  for (struct job *job; (job = queue_pop(queue));)
    job->destroy(job);
}

static void release(struct worker *worker) {
  queue_discard(&worker->waiting);
  queue_discard(&worker->finished);
  cleanup_close(&worker->finished_fd);
  pthread_cond_destroy(&worker->changed);
  pthread_mutex_destroy(&worker->mutex);
  free(worker);
}

static void *work(void *argument) {
  struct worker *worker = argument;
  pthread_mutex_lock(&worker->mutex);
  while (!worker->abandoned && (worker->waiting.first || !worker->stopping)) {
    struct job *job = queue_pop(&worker->waiting);
    if (!job) {
      pthread_cond_wait(&worker->changed, &worker->mutex);
      continue;
    }
    worker->job_started_ns = clock_monotonic_ns();
    pthread_mutex_unlock(&worker->mutex);
    job->run(job);
    pthread_mutex_lock(&worker->mutex);
    worker->job_started_ns = 0;
    if (!worker->finished.first)
      eventfd_write(worker->finished_fd, 1);
    queue_push(&worker->finished, job);
  }
  worker->stopped = true;
  bool abandoned = worker->abandoned;
  pthread_cond_broadcast(&worker->changed);
  pthread_mutex_unlock(&worker->mutex);
  if (abandoned)
    release(worker);
  return NULL;
}

int worker_create(const char *thread_name, size_t max_jobs, struct worker **ret) {
  struct worker *worker = malloc(sizeof *worker);
  if (!worker)
    return -ENOMEM;
  *worker = (struct worker){
      .mutex = PTHREAD_MUTEX_INITIALIZER,
      .changed = PTHREAD_COND_INITIALIZER,
      .finished_fd = descriptor_move_high(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      .max_jobs = max_jobs,
  };
  int error = worker->finished_fd < 0 ? worker->finished_fd
                                      : thread_start(thread_name, work, worker, &worker->thread);
  if (error < 0) {
    release(worker);
    return error;
  }
  *ret = worker;
  return 0;
}

bool worker_destroy(struct worker *worker, uint64_t patience_ns) {
  if (!worker)
    return true;
  uint64_t deadline_ns = clock_monotonic_ns() + patience_ns;
  pthread_t thread = worker->thread;
  pthread_mutex_lock(&worker->mutex);
  worker->stopping = true;
  pthread_cond_broadcast(&worker->changed);
  while (!worker->stopped && thread_wait_until(&worker->changed, &worker->mutex, deadline_ns) == 0)
    continue;
  bool stuck = worker->job_started_ns || worker->waiting.first;
  worker->abandoned = stuck;
  pthread_mutex_unlock(&worker->mutex);
  if (stuck) {
    pthread_detach(thread);
    return false;
  }
  pthread_join(thread, NULL);
  release(worker);
  return true;
}

int worker_submit(struct worker *worker, struct job *job) {
  if (worker->outstanding == worker->max_jobs)
    return -EAGAIN;
  worker->outstanding++;
  pthread_mutex_lock(&worker->mutex);
  queue_push(&worker->waiting, job);
  pthread_cond_broadcast(&worker->changed);
  pthread_mutex_unlock(&worker->mutex);
  return 0;
}

struct job *worker_collect(struct worker *worker) {
  if (!worker->outstanding)
    return NULL;
  pthread_mutex_lock(&worker->mutex);
  struct job *job = queue_pop(&worker->finished);
  if (job && !worker->finished.first) {
    eventfd_t ignored;
    eventfd_read(worker->finished_fd, &ignored);
  }
  pthread_mutex_unlock(&worker->mutex);
  worker->outstanding -= job != NULL;
  return job;
}

int worker_fd(const struct worker *worker) {
  return worker->finished_fd;
}

uint64_t worker_cpu_ns(struct worker *worker) {
  return thread_cpu_ns(worker->thread);
}

uint64_t worker_busy_ns(struct worker *worker) {
  pthread_mutex_lock(&worker->mutex);
  uint64_t started_ns = worker->job_started_ns;
  pthread_mutex_unlock(&worker->mutex);
  return started_ns ? clock_monotonic_ns() - started_ns : 0;
}
