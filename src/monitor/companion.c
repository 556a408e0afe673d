#include "monitor/companion.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/thread.h"
#include "latency/probe.h"
#include "monitor/memory.h"
#include "monitor/pace.h"
#include "monitor/sampling.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define TICK_NS NS_PER_S
#define ANSWER_PATIENCE_NS NS_PER_S
#define FILE_PATIENCE_NS (200 * NS_PER_MS)
#define UNANSWERED_MAX 3
#define FILE_JOBS_MAX 256

enum handover { HANDOVER_IDLE, HANDOVER_ASKED, HANDOVER_UNDER_WAY, HANDOVER_DONE };

/* The request, in storage of our own. */
struct orders {
  struct cpu_list cpus;
  struct cgroup_list cgroups;
  struct cycle_news cycles;
  uint64_t other_cpu_ns, final_patience_ns;
  bool leave_tasks;
};

struct companion {
  const struct options *options;
  const struct target *target;

  /* The thread's own, once it runs. */
  struct worker *files;
  struct stacks *stacks;
  struct tasks *tasks;
  struct probe *probe;
  struct analysis *analysis;
  struct sampling *sampling;
  struct diagnosis tasks_diagnosis; /* while there are none */
  struct orders current;
  struct budget budget;
  uint64_t last_tick_ns, cpu_at_last_tick_ns;
  bool probed_this_interval;
  int epoll_fd, wake_fd;

  pthread_t thread;
  bool started;

  pthread_mutex_t mutex; /* guards the rest */
  pthread_cond_t answered;
  enum handover handover;
  unsigned unanswered; /* requests in a row */
  bool stopping;
  struct orders next;
  struct companion_report report;
};

static struct profile *open_profile(struct companion *companion) {
  return &analysis_recording(companion->analysis)->profile;
}

static uint64_t own_cpu_ns(struct companion *companion) {
  return clock_thread_cpu_ns() + (companion->files ? worker_cpu_ns(companion->files) : 0);
}

static void run_probe(struct companion *companion) {
  if (companion->probe)
    probe_run(companion->probe, &companion->current.cpus,
              &analysis_recording(companion->analysis)->latencies);
  companion->probed_this_interval = true;
}

static void tick(struct companion *companion, uint64_t now_ns) {
  run_probe(companion);
  uint64_t cpu_ns = own_cpu_ns(companion) + companion->current.other_cpu_ns;
  if (cpu_ns >= companion->cpu_at_last_tick_ns)
    budget_spend(&companion->budget, cpu_ns - companion->cpu_at_last_tick_ns,
                 now_ns - companion->last_tick_ns);
  companion->cpu_at_last_tick_ns = cpu_ns;
  companion->last_tick_ns = now_ns;
}

static void gather(struct companion *companion, bool flush) {
  if (companion->tasks)
    tasks_service(companion->tasks);
  sampling_drain(companion->sampling, flush);
  if (companion->stacks)
    stacks_service(companion->stacks, open_profile(companion), false);
}

static void finish_stacks(struct companion *companion, uint64_t patience_ns) {
  uint64_t deadline_ns = clock_monotonic_ns() + patience_ns;
  while (stacks_waiting(companion->stacks) && clock_monotonic_ns() < deadline_ns) {
    poll(&(struct pollfd){.fd = worker_fd(companion->files), .events = POLLIN}, 1, 50);
    stacks_service(companion->stacks, open_profile(companion), false);
  }
  stacks_service(companion->stacks, open_profile(companion), true);
}

static void describe(struct companion *companion, struct recording *recording, struct health *ret) {
  sampling_describe(companion->sampling, ret, recording);
  if (companion->probe)
    ret->signals[SIGNAL_PROBE] = *probe_diagnosis(companion->probe);
  ret->signals[SIGNAL_TASKS] =
      companion->tasks ? *tasks_diagnosis(companion->tasks) : companion->tasks_diagnosis;
  ret->memory_bytes = (double)((companion->stacks ? stacks_bytes(companion->stacks) : 0) +
                               (companion->tasks ? tasks_bytes(companion->tasks) : 0) +
                               (recording ? recording_bytes(recording) : 0));
  ret->file_wait_seconds =
      companion->files ? (double)worker_busy_ns(companion->files) / NS_PER_S : 0;
}

static void close_interval(struct companion *companion, struct companion_report *ret) {
  gather(companion, true);
  if (companion->stacks && companion->current.final_patience_ns)
    finish_stacks(companion, companion->current.final_patience_ns);
  /* With an Interval of a second, ticks alone would now and then leave one without the probe. */
  if (!companion->probed_this_interval)
    run_probe(companion);
  companion->probed_this_interval = false;
  if (companion->tasks && !companion->current.leave_tasks)
    tasks_collect(companion->tasks, analysis_cgroups(companion->analysis),
                  &analysis_recording(companion->analysis)->latencies);
  *ret = (struct companion_report){0};
  analysis_take(companion->analysis, &ret->recording);
  describe(companion, ret->recording, &ret->health);
  ret->cpu_ns = own_cpu_ns(companion);
}

static int watch(struct companion *companion, int fd) {
  struct epoll_event interest = {.events = EPOLLIN, .data.fd = fd};
  return epoll_ctl(companion->epoll_fd, EPOLL_CTL_ADD, fd, &interest) < 0 ? -errno : 0;
}

/* Tried each interval, since the daemon before us may still hold the socket. */
static void start_tasks(struct companion *companion) {
  struct diagnosis *diagnosis = &companion->tasks_diagnosis;
  if (tasks_create(&companion->options->tasks, companion->target, &companion->tasks, diagnosis) < 0)
    return;
  int error = watch(companion, tasks_fd(companion->tasks));
  if (error < 0) {
    diagnosis_set(diagnosis, SIGNAL_BROKEN, "cannot wait for clients: %s", strerror(-error));
    tasks_destroy(companion->tasks);
    companion->tasks = NULL;
  }
  analysis_set_tasks(companion->analysis, companion->tasks);
}

static void follow_orders(struct companion *companion) {
  if (companion->options->tasks.enable && !companion->tasks)
    start_tasks(companion);
  analysis_set_cgroups(companion->analysis, &companion->current.cgroups);
  sampling_follow(companion->sampling, &companion->current.cpus);
}

static void hand_over(struct companion *companion) {
  struct companion_report report;
  close_interval(companion, &report);
  pthread_mutex_lock(&companion->mutex);
  struct recording *unclaimed = companion->report.recording;
  if (unclaimed) {
    if (report.recording)
      recording_merge(unclaimed, report.recording);
    recording_destroy(report.recording);
    report.recording = unclaimed;
  }
  companion->report = report;
  if (companion->handover == HANDOVER_UNDER_WAY)
    companion->handover = HANDOVER_DONE;
  pthread_cond_signal(&companion->answered);
  pthread_mutex_unlock(&companion->mutex);
  sampling_heed_cycles(companion->sampling, companion->current.cycles);
  follow_orders(companion);
}

/* Returns false when it is time to stop. */
static bool heed_call(struct companion *companion) {
  eventfd_t ignored;
  eventfd_read(companion->wake_fd, &ignored);
  pthread_mutex_lock(&companion->mutex);
  bool stopping = companion->stopping, asked = companion->handover == HANDOVER_ASKED;
  if (asked) {
    companion->handover = HANDOVER_UNDER_WAY;
    cgroup_list_deinit(&companion->current.cgroups);
    companion->current = companion->next;
    companion->next.cgroups = (struct cgroup_list){0};
  }
  pthread_mutex_unlock(&companion->mutex);
  if (asked && !stopping)
    hand_over(companion);
  return !stopping;
}

/* Returns whether another thread has called. */
static bool sleep_until_needed(struct companion *companion) {
  uint64_t since_tick_ns = SMALLER(clock_monotonic_ns() - companion->last_tick_ns, TICK_NS);
  int timeout_ms = (int)((TICK_NS - since_tick_ns + NS_PER_MS - 1) / NS_PER_MS);
  if (companion->tasks)
    timeout_ms = SMALLER(timeout_ms, TASKS_JOIN_WITHIN_MS);
  struct epoll_event events[64];
  int count = epoll_wait(companion->epoll_fd, events, ARRAY_LENGTH(events), timeout_ms);
  bool called = count < 0;
  if (count < 0 && errno != EINTR)
    poll(NULL, 0, 10); /* a lasting failure must not become a busy loop */
  for (int i = 0; i < count; i++) {
    called |= events[i].data.fd == companion->wake_fd;
    if (events[i].events & (EPOLLHUP | EPOLLERR))
      sampling_note_hangup(companion->sampling, events[i].data.fd);
  }
  return called;
}

static void *run(void *argument) {
  struct companion *companion = argument;
  for (;;) {
    if (!sleep_until_needed(companion))
      gather(companion, false);
    else if (!heed_call(companion))
      return NULL;
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns - companion->last_tick_ns >= TICK_NS)
      tick(companion, now_ns);
    sampling_pace(companion->sampling, companion->budget.slowdown);
  }
}

static int create_stacks(struct companion *companion, const struct options *options) {
  int error = worker_create("cpustall-files", FILE_JOBS_MAX, &companion->files);
  if (error == 0)
    error = watch(companion, worker_fd(companion->files));
  struct stacks_options stacks = {.max_bytes = memory_for_stacks(options),
                                  .worker = companion->files,
                                  .own_processes = options->target.own};
  return error < 0 ? error : stacks_create(&stacks, &companion->stacks);
}

static int create_parts(struct companion *companion, struct catalog *catalog) {
  const struct options *options = companion->options;
  int error;
  if ((error = companion->epoll_fd = descriptor_move_high(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
      (error = companion->wake_fd = descriptor_move_high(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) <
          0 ||
      (error = watch(companion, companion->wake_fd)) < 0 ||
      (options->stacks.enable && (error = create_stacks(companion, options)) < 0) ||
      (options->probe && (error = probe_create(&companion->probe)) < 0))
    return error;
  struct analysis_options analysis = {
      .stacks = companion->stacks,
      .recording_max_bytes = memory_for_recording(options),
      .slow_cycles = options->memloads.slow_cycles,
      .by_socket = options->counters.by_socket,
      .by_cpu = options->counters.by_cpu,
  };
  if ((error = analysis_create(&analysis, &companion->analysis)) < 0)
    return error;
  return sampling_create(options, companion->target, catalog, companion->epoll_fd,
                         companion->analysis, &companion->sampling);
}

int companion_create(const struct options *options, const struct target *target,
                     struct catalog *catalog, const struct cpu_list *cpus,
                     const struct cgroup_list *cgroups, struct companion **ret) {
  struct companion *companion = malloc(sizeof *companion);
  if (!companion)
    return -ENOMEM;
  *companion = (struct companion){
      .options = options,
      .target = target,
      .current.cpus = *cpus,
      .epoll_fd = -1,
      .wake_fd = -1,
      .mutex = PTHREAD_MUTEX_INITIALIZER,
      .answered = PTHREAD_COND_INITIALIZER,
  };
  budget_init(&companion->budget, options->max_cpu_percent);
  int error = cgroup_list_copy(cgroups, &companion->current.cgroups);
  if (error == 0)
    error = create_parts(companion, catalog);
  if (error == 0) {
    follow_orders(companion);
    describe(companion, NULL, &companion->report.health);
    companion->last_tick_ns = clock_monotonic_ns();
    error = thread_start("cpustall", run, companion, &companion->thread);
  }
  if (error < 0) {
    companion_destroy(companion);
    return error;
  }
  companion->started = true;
  *ret = companion;
  return 0;
}

void companion_destroy(struct companion *companion) {
  if (!companion)
    return;
  if (companion->started) {
    pthread_mutex_lock(&companion->mutex);
    companion->stopping = true;
    pthread_mutex_unlock(&companion->mutex);
    eventfd_write(companion->wake_fd, 1);
    pthread_join(companion->thread, NULL);
  }
  sampling_destroy(companion->sampling);
  analysis_destroy(companion->analysis);
  probe_destroy(companion->probe);
  tasks_destroy(companion->tasks);
  stacks_destroy(companion->stacks);
  worker_destroy(companion->files, FILE_PATIENCE_NS);
  recording_destroy(companion->report.recording);
  cgroup_list_deinit(&companion->current.cgroups);
  cgroup_list_deinit(&companion->next.cgroups);
  cleanup_close(&companion->epoll_fd);
  cleanup_close(&companion->wake_fd);
  pthread_cond_destroy(&companion->answered);
  pthread_mutex_destroy(&companion->mutex);
  free(companion);
}

void companion_end_interval(struct companion *companion, const struct companion_request *request,
                            struct companion_report *ret) {
  struct orders orders = {.cpus = *request->cpus,
                          .cycles = request->cycles,
                          .other_cpu_ns = request->other_cpu_ns,
                          .final_patience_ns = request->final_patience_ns,
                          .leave_tasks = request->leave_tasks};
  cgroup_list_copy(request->cgroups, &orders.cgroups);
  uint64_t deadline_ns = clock_monotonic_ns() + ANSWER_PATIENCE_NS + request->final_patience_ns;

  pthread_mutex_lock(&companion->mutex);
  cgroup_list_deinit(&companion->next.cgroups);
  companion->next = orders;
  companion->handover = HANDOVER_ASKED;
  eventfd_write(companion->wake_fd, 1);
  while (companion->handover != HANDOVER_DONE &&
         thread_wait_until(&companion->answered, &companion->mutex, deadline_ns) == 0)
    continue;
  companion->unanswered = companion->handover == HANDOVER_DONE ? 0 : companion->unanswered + 1;
  companion->handover = HANDOVER_IDLE;
  *ret = companion->report;
  companion->report.recording = NULL;
  for (int signal = 0; companion->unanswered >= UNANSWERED_MAX && signal < SIGNAL_COUNT; signal++)
    if (ret->health.signals[signal].state == SIGNAL_WORKING)
      diagnosis_set(&ret->health.signals[signal], SIGNAL_BROKEN,
                    "the sampling thread does not answer");
  pthread_mutex_unlock(&companion->mutex);
}

void companion_health(struct companion *companion, struct health *ret) {
  pthread_mutex_lock(&companion->mutex);
  *ret = companion->report.health;
  pthread_mutex_unlock(&companion->mutex);
}
