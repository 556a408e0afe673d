#include "base/worker.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/thread.h"
#include "base/util.h"

#include <errno.h>
#include <sys/eventfd.h>

#define GROUP_THREADS_MAX (WORKER_THREADS_MAX / 2)
/* One thread that runs job after job costs far fewer wake-ups than several side by side. So the
 * next job waits for the last one to end, but no longer than this. */
#define TURN_NS (20 * NS_PER_MS)

struct job_queue {
  struct job *first, *last;
};

struct worker_thread {
  struct worker *worker;
  pthread_t thread;
  uint64_t job_started_ns; /* 0 when idle */
  uint64_t job_group;
};

struct worker {
  const char *thread_name;
  pthread_mutex_t mutex;
  pthread_cond_t has_work, thread_ended;
  int finished_fd;
  size_t outstanding, max_jobs; /* the owner's alone */
  struct job_queue waiting, finished;
  size_t unfinished;
  struct worker_thread threads[WORKER_THREADS_MAX];
  size_t thread_count, max_threads, live_threads, busy_threads;
  bool has_timekeeper; /* an idle thread will wake when the running job's turn is over */
  bool announced;      /* `finished_fd` is readable */
  bool stopping, abandoned;
};

static void queue_push(struct job_queue *queue, struct job *job) {
  job->next = NULL;
  if (queue->first)
    queue->last->next = job;
  else
    queue->first = job;
  queue->last = job;
}

static struct job *queue_pop(struct job_queue *queue) {
  struct job *job = queue->first;
  if (job)
    queue->first = job->next;
  return job;
}

static void queue_discard(struct job_queue *queue) {
  while (queue->first) {
    struct job *job = queue_pop(queue);
    job->destroy(job);
  }
}

static void release(struct worker *worker) {
  queue_discard(&worker->waiting);
  queue_discard(&worker->finished);
  cleanup_close(&worker->finished_fd);
  pthread_cond_destroy(&worker->has_work);
  pthread_cond_destroy(&worker->thread_ended);
  pthread_mutex_destroy(&worker->mutex);
  free(worker);
}

static size_t threads_in_group(const struct worker *worker, uint64_t group) {
  size_t count = 0;
  for (size_t i = 0; i < worker->thread_count; i++)
    if (worker->threads[i].job_started_ns && worker->threads[i].job_group == group)
      count++;
  return count;
}

/* Takes the oldest job whose group may have another thread. */
static struct job *take_job(struct worker *worker) {
  struct job *previous = NULL, *job = worker->waiting.first;
  while (job && threads_in_group(worker, job->group) >= GROUP_THREADS_MAX) {
    previous = job;
    job = job->next;
  }
  if (!job)
    return NULL;
  if (!previous)
    return queue_pop(&worker->waiting);
  previous->next = job->next;
  if (worker->waiting.last == job)
    worker->waiting.last = previous;
  return job;
}

/* 0 when no running job has any of its turn left. */
static uint64_t end_of_turn_ns(const struct worker *worker) {
  uint64_t latest_ns = 0;
  for (size_t i = 0; i < worker->thread_count; i++)
    latest_ns = LARGER(latest_ns, worker->threads[i].job_started_ns);
  return latest_ns && clock_ns_until(latest_ns + TURN_NS) ? latest_ns + TURN_NS : 0;
}

static void announce_finished(struct worker *worker) {
  if (worker->finished.first && !worker->announced)
    worker->announced = eventfd_write(worker->finished_fd, 1) == 0;
}

static int add_thread(struct worker *worker);

/* Without a spare thread, the jobs only wait longer. */
static void call_timekeeper(struct worker *worker) {
  if (!worker->waiting.first || worker->has_timekeeper)
    return;
  if (worker->busy_threads < worker->thread_count)
    pthread_cond_signal(&worker->has_work);
  else if (worker->thread_count < worker->max_threads && !worker->stopping)
    add_thread(worker);
}

static void run_job(struct worker_thread *self, struct job *job) {
  struct worker *worker = self->worker;
  self->job_started_ns = clock_monotonic_ns();
  self->job_group = job->group;
  worker->busy_threads++;
  call_timekeeper(worker);
  if (worker->busy_threads == worker->max_threads)
    announce_finished(worker);
  pthread_mutex_unlock(&worker->mutex);
  job->run(job);
  pthread_mutex_lock(&worker->mutex);
  self->job_started_ns = 0;
  worker->busy_threads--;
  worker->unfinished--;
  queue_push(&worker->finished, job);
}

static void idle(struct worker *worker, uint64_t turn_ends_ns) {
  announce_finished(worker);
  if (!turn_ends_ns || !worker->waiting.first || worker->has_timekeeper) {
    pthread_cond_wait(&worker->has_work, &worker->mutex);
    return;
  }
  worker->has_timekeeper = true;
  thread_wait_until(&worker->has_work, &worker->mutex, turn_ends_ns);
  worker->has_timekeeper = false;
  announce_finished(worker);
}

static void *work(void *argument) {
  struct worker_thread *self = argument;
  struct worker *worker = self->worker;
  pthread_mutex_lock(&worker->mutex);
  while (!worker->abandoned) {
    uint64_t turn_ends_ns = worker->stopping ? 0 : end_of_turn_ns(worker);
    struct job *job = turn_ends_ns ? NULL : take_job(worker);
    if (job)
      run_job(self, job);
    else if (worker->stopping)
      break;
    else
      idle(worker, turn_ends_ns);
  }
  worker->live_threads--;
  bool last_of_abandoned = worker->abandoned && !worker->live_threads;
  pthread_cond_signal(&worker->thread_ended);
  pthread_mutex_unlock(&worker->mutex);
  if (last_of_abandoned)
    release(worker);
  return NULL;
}

/* With the mutex held. */
static int add_thread(struct worker *worker) {
  struct worker_thread *added = &worker->threads[worker->thread_count];
  added->worker = worker;
  int error = thread_start(worker->thread_name, work, added, &added->thread);
  if (error < 0)
    return error;
  worker->thread_count++;
  worker->live_threads++;
  return 0;
}

static int create(const char *thread_name, size_t max_jobs, size_t max_threads,
                  struct worker **ret) {
  struct worker *worker = malloc(sizeof *worker);
  if (!worker)
    return -ENOMEM;
  *worker = (struct worker){
      .thread_name = thread_name,
      .mutex = PTHREAD_MUTEX_INITIALIZER,
      .has_work = PTHREAD_COND_INITIALIZER,
      .thread_ended = PTHREAD_COND_INITIALIZER,
      .finished_fd = descriptor_move_high(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      .max_jobs = max_jobs,
      .max_threads = max_threads,
  };
  pthread_mutex_lock(&worker->mutex);
  int error = worker->finished_fd < 0 ? worker->finished_fd : add_thread(worker);
  pthread_mutex_unlock(&worker->mutex);
  if (error < 0) {
    release(worker);
    return error;
  }
  *ret = worker;
  return 0;
}

int worker_create(const char *thread_name, size_t max_jobs, struct worker **ret) {
  return create(thread_name, max_jobs, 1, ret);
}

int worker_create_pool(const char *thread_name, size_t max_jobs, struct worker **ret) {
  return create(thread_name, max_jobs, WORKER_THREADS_MAX, ret);
}

bool worker_destroy(struct worker *worker, uint64_t timeout_ns) {
  if (!worker)
    return true;
  uint64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
  pthread_mutex_lock(&worker->mutex);
  worker->stopping = true;
  pthread_cond_broadcast(&worker->has_work);
  while (worker->live_threads &&
         thread_wait_until(&worker->thread_ended, &worker->mutex, deadline_ns) == 0)
    continue;
  bool stuck = worker->unfinished > 0;
  worker->abandoned = stuck;
  for (size_t i = 0; stuck && i < worker->thread_count; i++)
    pthread_detach(worker->threads[i].thread);
  pthread_mutex_unlock(&worker->mutex);
  if (stuck)
    return false;
  for (size_t i = 0; i < worker->thread_count; i++)
    pthread_join(worker->threads[i].thread, NULL);
  release(worker);
  return true;
}

int worker_submit(struct worker *worker, struct job *job) {
  if (worker->outstanding == worker->max_jobs)
    return -EAGAIN;
  worker->outstanding++;
  pthread_mutex_lock(&worker->mutex);
  queue_push(&worker->waiting, job);
  worker->unfinished++;
  bool all_idle = !worker->busy_threads;
  if (!all_idle)
    call_timekeeper(worker);
  pthread_mutex_unlock(&worker->mutex);
  if (all_idle)
    pthread_cond_signal(&worker->has_work);
  return 0;
}

struct job *worker_collect(struct worker *worker) {
  if (!worker->outstanding)
    return NULL;
  pthread_mutex_lock(&worker->mutex);
  struct job *job = queue_pop(&worker->finished);
  if (worker->announced && !worker->finished.first) {
    eventfd_t ignored;
    eventfd_read(worker->finished_fd, &ignored);
    worker->announced = false;
  }
  pthread_mutex_unlock(&worker->mutex);
  if (job)
    worker->outstanding--;
  return job;
}

int worker_fd(const struct worker *worker) {
  return worker->finished_fd;
}

uint64_t worker_cpu_ns(struct worker *worker) {
  uint64_t cpu_ns = 0;
  pthread_mutex_lock(&worker->mutex);
  for (size_t i = 0; i < worker->thread_count; i++)
    cpu_ns += thread_cpu_ns(worker->threads[i].thread);
  pthread_mutex_unlock(&worker->mutex);
  return cpu_ns;
}

uint64_t worker_busy_ns(struct worker *worker) {
  uint64_t longest_ns = 0;
  pthread_mutex_lock(&worker->mutex);
  uint64_t now_ns = clock_monotonic_ns();
  for (size_t i = 0; i < worker->thread_count; i++)
    if (worker->threads[i].job_started_ns)
      longest_ns = LARGER(longest_ns, now_ns - worker->threads[i].job_started_ns);
  pthread_mutex_unlock(&worker->mutex);
  return longest_ns;
}
