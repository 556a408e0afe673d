#include "waits/observer.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/hash.h"
#include "base/thread.h"

#include <math.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

/* Censuses come about once in this many looks, and may cost as much as the looks do. */
#define LOOKS_PER_CENSUS 10
#define LOOK_COST_NS 100e3
#define CENSUS_PAUSE_MIN_NS (20.0 * NS_PER_MS)
#define CENSUS_PAUSE_MAX_NS (10.0 * NS_PER_S)
#define CENSUS_PAUSE_WITHOUT_LOOKS_NS (5.0 * NS_PER_S)
/* A look that is later than this, as after a SIGSTOP, does not speak for the rest of the gap. */
#define LATENESS_MAX_NS NS_PER_S

/* What only the thread touches. */
struct round {
  struct census census;
  uint64_t started_ns, next_census_ns, last_look_ns, next_look_ns;
  double slowdown;
  uint8_t *stack;
};

struct observer {
  struct observer_options options;
  struct round round;
  pthread_t thread;

  pthread_mutex_t mutex; /* guards the rest */
  pthread_cond_t changed;
  bool stopping, ended, abandoned;
  double slowdown;
  pid_t hung[HUNG_PROCESSES_MAX];
  struct observer_status status;
  struct ledger ledger;
  STAILQ_HEAD(, wait_sample) samples;
  size_t sample_bytes;
};

static void release(struct observer *observer) {
  for (struct wait_sample *sample = STAILQ_FIRST(&observer->samples), *next; sample;
       sample = next) {
    next = STAILQ_NEXT(sample, next);
    wait_sample_destroy(sample);
  }
  ledger_deinit(&observer->ledger);
  census_deinit(&observer->round.census);
  free(observer->round.stack);
  free(observer->options.census.target.cgroup);
  pthread_cond_destroy(&observer->changed);
  pthread_mutex_destroy(&observer->mutex);
  free(observer);
}

/* Returns false when it is time to stop. */
static bool pause_until(struct observer *observer, uint64_t deadline_ns) {
  pthread_mutex_lock(&observer->mutex);
  observer->status.working = false;
  while (!observer->stopping &&
         thread_wait_until(&observer->changed, &observer->mutex, deadline_ns) == 0)
    continue;
  observer->status.working = true;
  observer->round.slowdown = observer->slowdown;
  bool going_on = !observer->stopping;
  pthread_mutex_unlock(&observer->mutex);
  return going_on;
}

static uint64_t census_pause_ns(const struct observer *observer, double cost_ns, uint64_t now_ns) {
  double frequency = observer->options.frequency;
  double pause_ns = CENSUS_PAUSE_WITHOUT_LOOKS_NS;
  if (frequency > 0)
    pause_ns = fmax(LOOKS_PER_CENSUS, cost_ns / LOOK_COST_NS) * NS_PER_S / frequency;
  /* It takes a few censuses to learn which threads are busy, so the first ones come sooner. */
  pause_ns = fmin(pause_ns, (double)(now_ns - observer->round.started_ns));
  pause_ns = fmin(fmax(pause_ns, CENSUS_PAUSE_MIN_NS), CENSUS_PAUSE_MAX_NS);
  return (uint64_t)fmax(pause_ns, cost_ns / observer->options.max_cpu_share);
}

static void take_census(struct observer *observer) {
  struct round *round = &observer->round;
  uint64_t cpu_before_ns = clock_thread_cpu_ns();
  int error = census_take(&round->census, &observer->options.census);
  pthread_mutex_lock(&observer->mutex);
  if (error == 0)
    ledger_add_census(&observer->ledger, &round->census);
  uint64_t cost_ns = clock_thread_cpu_ns() - cpu_before_ns;
  observer->status.census_cpu_ns += cost_ns;
  observer->status.census_error = error;
  observer->status.bytes = census_bytes(&round->census);
  pthread_mutex_unlock(&observer->mutex);
  uint64_t now_ns = clock_monotonic_ns();
  round->next_census_ns = now_ns + census_pause_ns(observer, (double)cost_ns, now_ns);
}

/* From half to one and a half times the mean, so that looks cannot fall in step with a timer. */
static void plan_look(struct observer *observer, uint64_t now_ns) {
  struct round *round = &observer->round;
  round->last_look_ns = now_ns;
  round->next_look_ns = UINT64_MAX;
  if (observer->options.frequency <= 0)
    return;
  double spread = 0.5 + ldexp((double)hash_u64(now_ns), -64);
  round->next_look_ns =
      now_ns + (uint64_t)(spread * round->slowdown * NS_PER_S / observer->options.frequency);
}

/* Returns how much of that process's stack may be read, and notes that this is about to happen. */
static size_t begin_reading(struct observer *observer, pid_t pid) {
  size_t size = observer->options.stack_size;
  pthread_mutex_lock(&observer->mutex);
  observer->status.reading_pid = pid;
  for (size_t i = 0; i < HUNG_PROCESSES_MAX; i++)
    if (observer->hung[i] == pid)
      size = 0;
  pthread_mutex_unlock(&observer->mutex);
  return size;
}

/* What one look came to. */
struct finding {
  const struct candidate *candidate; /* NULL unless it was asleep */
  struct look look;
  uint64_t time_ns, elapsed_ns;
};

/* The caller holds the mutex. */
static void queue_sample(struct observer *observer, const struct finding *finding,
                         double waited_ns) {
  const struct member *member = finding->candidate->member;
  struct wait_sample *sample = NULL;
  if (observer->sample_bytes < observer->options.max_queue_bytes)
    sample = wait_sample_create((struct thread_id){member->pid, finding->candidate->tid},
                                &finding->look, observer->round.stack);
  if (!sample) {
    drops_add(DROP_WAIT_SAMPLES, 1);
    return;
  }
  sample->time_ns = finding->time_ns;
  sample->cgroup_id = member->cgroup_id;
  sample->waited_ns = (uint64_t)waited_ns;
  STAILQ_INSERT_TAIL(&observer->samples, sample, next);
  observer->sample_bytes += sample->size;
  if (observer->sample_bytes > observer->options.max_queue_bytes / 4)
    eventfd_write(observer->options.wake_fd, 1);
}

static void file_finding(struct observer *observer, const struct finding *finding) {
  const struct candidate *candidate = finding->candidate;
  pthread_mutex_lock(&observer->mutex);
  observer->status.reading_pid = 0;
  if (!observer->status.census_error)
    ledger_add_time(&observer->ledger, finding->elapsed_ns);
  if (candidate && !observer->stopping) {
    double waited_ns =
        (double)finding->elapsed_ns *
        census_weigh(&observer->round.census, candidate, look_is_held_up(&finding->look));
    ledger_add_wait(&observer->ledger, candidate->member->cgroup, &finding->look, waited_ns);
    if (observer->options.stack_size)
      queue_sample(observer, finding, waited_ns);
  }
  pthread_mutex_unlock(&observer->mutex);
}

/* Returns whether the thread was asleep. */
static bool look_at(struct observer *observer, const struct viewpoint *viewpoint,
                    struct member *member, struct look *ret) {
  size_t stack_size = begin_reading(observer, member->pid);
  if (look_take(viewpoint, observer->round.stack, stack_size, ret) < 0)
    return false;
  if (ret->refusal)
    drops_add(DROP_REFUSED_LOOKS, 1);
  if (ret->refusal && !member->refusal)
    member_note_refusal(member, ret->refusal, clock_monotonic_ns());
  return true;
}

/* Returns false when it is time to stop. */
static bool await_look(struct observer *observer) {
  struct round *round = &observer->round;
  const struct candidate *candidate = census_choose(&round->census);
  __attribute__((cleanup(viewpoint_close))) struct viewpoint viewpoint = VIEWPOINT_CLOSED;
  if (candidate)
    viewpoint_open((struct thread_id){candidate->member->pid, candidate->tid},
                   !candidate->member->refusal, &viewpoint);
  bool present = candidate && viewpoint_existed_at(&viewpoint, round->census.ended_ticks);
  if (!pause_until(observer, round->next_look_ns))
    return false;
  struct finding finding = {.time_ns = clock_monotonic_ns()};
  if (present && look_at(observer, &viewpoint, candidate->member, &finding.look))
    finding.candidate = candidate;
  finding.elapsed_ns =
      SMALLER(finding.time_ns, round->next_look_ns + LATENESS_MAX_NS) - round->last_look_ns;
  file_finding(observer, &finding);
  free(finding.look.python_chain);
  plan_look(observer, finding.time_ns);
  return true;
}

/* Returns false when it is time to stop. */
static bool take_turn(struct observer *observer) {
  if (observer->round.next_look_ns < observer->round.next_census_ns)
    return await_look(observer);
  if (!pause_until(observer, observer->round.next_census_ns))
    return false;
  take_census(observer);
  return true;
}

static void *run(void *argument) {
  struct observer *observer = argument;
  /* With slack, our timer would go off together with that of a thread that sleeps briefly. */
  prctl(PR_SET_TIMERSLACK, 1);
  observer->round.started_ns = clock_monotonic_ns();
  plan_look(observer, observer->round.started_ns);
  while (take_turn(observer))
    continue;
  pthread_mutex_lock(&observer->mutex);
  observer->ended = true;
  bool abandoned = observer->abandoned;
  pthread_cond_broadcast(&observer->changed);
  pthread_mutex_unlock(&observer->mutex);
  if (abandoned)
    release(observer);
  return NULL;
}

int observer_create(const struct observer_options *options, struct observer **ret) {
  struct observer *observer = malloc(sizeof *observer);
  if (!observer)
    return -ENOMEM;
  *observer = (struct observer){.options = *options,
                                .round = {.slowdown = 1, .stack = malloc(options->stack_size + 1)},
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .slowdown = 1};
  STAILQ_INIT(&observer->samples);
  memcpy(observer->hung, options->hung, sizeof observer->hung);
  struct target *target = &observer->options.census.target;
  target->cgroup = strdup(target->cgroup ? target->cgroup : "");
  int error = target->cgroup && observer->round.stack ? 0 : -ENOMEM;
  if (error == 0)
    error = thread_start("cpustall-waits", run, observer, &observer->thread);
  if (error < 0)
    release(observer);
  else
    *ret = observer;
  return error;
}

void observer_stop(struct observer *observer) {
  pthread_mutex_lock(&observer->mutex);
  observer->stopping = true;
  pthread_cond_broadcast(&observer->changed);
  pthread_mutex_unlock(&observer->mutex);
}

bool observer_has_ended(struct observer *observer) {
  pthread_mutex_lock(&observer->mutex);
  bool ended = observer->ended;
  pthread_mutex_unlock(&observer->mutex);
  return ended;
}

void observer_destroy(struct observer *observer, uint64_t timeout_ns) {
  if (!observer)
    return;
  observer_stop(observer);
  uint64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
  pthread_t thread = observer->thread;
  pthread_mutex_lock(&observer->mutex);
  while (!observer->ended &&
         thread_wait_until(&observer->changed, &observer->mutex, deadline_ns) == 0)
    continue;
  bool ended = observer->ended;
  observer->abandoned = !ended;
  pthread_mutex_unlock(&observer->mutex);
  if (!ended) {
    pthread_detach(thread);
    return;
  }
  pthread_join(thread, NULL);
  release(observer);
}

void observer_set_slowdown(struct observer *observer, double slowdown) {
  pthread_mutex_lock(&observer->mutex);
  observer->slowdown = slowdown;
  pthread_mutex_unlock(&observer->mutex);
}

void observer_set_hung(struct observer *observer, const pid_t pids[HUNG_PROCESSES_MAX]) {
  pthread_mutex_lock(&observer->mutex);
  memcpy(observer->hung, pids, sizeof observer->hung);
  pthread_mutex_unlock(&observer->mutex);
}

int observer_set_scopes(struct observer *observer, const struct cgroup_list *scopes) {
  pthread_mutex_lock(&observer->mutex);
  int error = ledger_set_scopes(&observer->ledger, scopes);
  pthread_mutex_unlock(&observer->mutex);
  return error;
}

struct observer_status observer_status(struct observer *observer) {
  pthread_mutex_lock(&observer->mutex);
  struct observer_status status = observer->status;
  status.bytes += observer->sample_bytes;
  status.access = observer->ledger.all.access;
  pthread_mutex_unlock(&observer->mutex);
  status.cpu_ns = thread_cpu_ns(observer->thread);
  return status;
}

struct waiting_threads observer_settle(struct observer *observer, struct scope scope) {
  pthread_mutex_lock(&observer->mutex);
  struct waiting_threads threads = ledger_settle(&observer->ledger, scope);
  pthread_mutex_unlock(&observer->mutex);
  return threads;
}

struct wait_sample *observer_take_sample(struct observer *observer, uint64_t time_ns) {
  pthread_mutex_lock(&observer->mutex);
  struct wait_sample *sample = STAILQ_FIRST(&observer->samples);
  if (sample && sample->time_ns <= time_ns) {
    STAILQ_REMOVE_HEAD(&observer->samples, next);
    observer->sample_bytes -= sample->size;
  } else {
    sample = NULL;
  }
  pthread_mutex_unlock(&observer->mutex);
  return sample;
}
