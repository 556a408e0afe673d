#include "monitor/gatherer.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "latency/probe.h"
#include "monitor/memory.h"
#include "monitor/pace.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#define TICK_NS NS_PER_S
#define FILE_JOBS_MAX 256

struct gatherer {
  const struct options *options;
  const struct target *target;
  struct worker *files;
  struct stacks *stacks;
  struct tasks *tasks;
  struct probe *probe;
  struct analysis *analysis;
  struct sampling *sampling;
  struct diagnosis tasks_diagnosis; /* while there are none */
  struct orders orders;
  struct budget budget;
  uint64_t last_tick_ns, cpu_at_last_tick_ns;
  bool probed_this_interval;
  int epoll_fd, call_fd;
};

static struct profile *open_profile(struct gatherer *gatherer) {
  return &analysis_recording(gatherer->analysis)->profile;
}

static uint64_t own_cpu_ns(struct gatherer *gatherer) {
  return clock_thread_cpu_ns() + (gatherer->files ? worker_cpu_ns(gatherer->files) : 0);
}

static void run_probe(struct gatherer *gatherer) {
  if (gatherer->probe)
    probe_run(gatherer->probe, &gatherer->orders.cpus,
              &analysis_recording(gatherer->analysis)->latencies);
  gatherer->probed_this_interval = true;
}

static void tick(struct gatherer *gatherer, uint64_t now_ns) {
  run_probe(gatherer);
  uint64_t cpu_ns = own_cpu_ns(gatherer) + gatherer->orders.other_cpu_ns;
  if (cpu_ns >= gatherer->cpu_at_last_tick_ns)
    budget_spend(&gatherer->budget, cpu_ns - gatherer->cpu_at_last_tick_ns,
                 now_ns - gatherer->last_tick_ns);
  gatherer->cpu_at_last_tick_ns = cpu_ns;
  gatherer->last_tick_ns = now_ns;
}

static void gather(struct gatherer *gatherer, bool flush) {
  if (gatherer->tasks)
    tasks_service(gatherer->tasks);
  sampling_drain(gatherer->sampling, flush);
  if (gatherer->stacks)
    stacks_service(gatherer->stacks, open_profile(gatherer), false);
}

static void finish_stacks(struct gatherer *gatherer, uint64_t patience_ns) {
  uint64_t deadline_ns = clock_monotonic_ns() + patience_ns;
  while (stacks_waiting(gatherer->stacks) && clock_monotonic_ns() < deadline_ns) {
    poll(&(struct pollfd){.fd = worker_fd(gatherer->files), .events = POLLIN}, 1, 50);
    stacks_service(gatherer->stacks, open_profile(gatherer), false);
  }
  stacks_service(gatherer->stacks, open_profile(gatherer), true);
}

static void describe(struct gatherer *gatherer, struct recording *recording, struct health *ret) {
  sampling_describe(gatherer->sampling, ret, recording);
  if (gatherer->probe)
    ret->signals[SIGNAL_PROBE] = *probe_diagnosis(gatherer->probe);
  ret->signals[SIGNAL_TASKS] =
      gatherer->tasks ? *tasks_diagnosis(gatherer->tasks) : gatherer->tasks_diagnosis;
  ret->memory_bytes = (double)((gatherer->stacks ? stacks_bytes(gatherer->stacks) : 0) +
                               (gatherer->tasks ? tasks_bytes(gatherer->tasks) : 0) +
                               (recording ? recording_bytes(recording) : 0));
  ret->file_wait_seconds = gatherer->files ? (double)worker_busy_ns(gatherer->files) / NS_PER_S : 0;
}

void gatherer_health(struct gatherer *gatherer, struct health *ret) {
  describe(gatherer, NULL, ret);
}

void gatherer_end_interval(struct gatherer *gatherer, struct gatherer_report *ret) {
  gather(gatherer, true);
  if (gatherer->stacks && gatherer->orders.final_patience_ns)
    finish_stacks(gatherer, gatherer->orders.final_patience_ns);
  /* With an Interval of a second, ticks alone would now and then leave one without the probe. */
  if (!gatherer->probed_this_interval)
    run_probe(gatherer);
  gatherer->probed_this_interval = false;
  if (gatherer->tasks && !gatherer->orders.leave_tasks)
    tasks_collect(gatherer->tasks, analysis_cgroups(gatherer->analysis),
                  &analysis_recording(gatherer->analysis)->latencies);
  *ret = (struct gatherer_report){0};
  analysis_take(gatherer->analysis, &ret->recording);
  describe(gatherer, ret->recording, &ret->health);
  ret->cpu_ns = own_cpu_ns(gatherer);
  sampling_heed_cycles(gatherer->sampling, gatherer->orders.cycles);
}

static int watch(struct gatherer *gatherer, int fd) {
  struct epoll_event interest = {.events = EPOLLIN, .data.fd = fd};
  return epoll_ctl(gatherer->epoll_fd, EPOLL_CTL_ADD, fd, &interest) < 0 ? -errno : 0;
}

/* Tried each interval, since the daemon before us may still hold the socket. */
static void start_tasks(struct gatherer *gatherer) {
  struct diagnosis *diagnosis = &gatherer->tasks_diagnosis;
  if (tasks_create(&gatherer->options->tasks, gatherer->target, &gatherer->tasks, diagnosis) < 0)
    return;
  int error = watch(gatherer, tasks_fd(gatherer->tasks));
  if (error < 0) {
    diagnosis_set(diagnosis, SIGNAL_BROKEN, "cannot wait for clients: %s", strerror(-error));
    tasks_destroy(gatherer->tasks);
    gatherer->tasks = NULL;
  }
  analysis_set_tasks(gatherer->analysis, gatherer->tasks);
}

void gatherer_take_orders(struct gatherer *gatherer, struct orders *orders) {
  cgroup_list_deinit(&gatherer->orders.cgroups);
  gatherer->orders = *orders;
  orders->cgroups = (struct cgroup_list){0};
}

void gatherer_follow_orders(struct gatherer *gatherer) {
  if (gatherer->options->tasks.enable && !gatherer->tasks)
    start_tasks(gatherer);
  analysis_set_cgroups(gatherer->analysis, &gatherer->orders.cgroups);
  sampling_follow(gatherer->sampling, &gatherer->orders.cpus);
}

/* Returns whether another thread has called. */
static bool sleep_until_needed(struct gatherer *gatherer) {
  uint64_t until_tick_ns = clock_ns_until(gatherer->last_tick_ns + TICK_NS);
  int timeout_ms = (int)((until_tick_ns + NS_PER_MS - 1) / NS_PER_MS);
  if (gatherer->tasks)
    timeout_ms = SMALLER(timeout_ms, TASKS_JOIN_WITHIN_MS);
  struct epoll_event events[64];
  int count = epoll_wait(gatherer->epoll_fd, events, ARRAY_LENGTH(events), timeout_ms);
  bool called = count < 0;
  if (count < 0 && errno != EINTR)
    poll(NULL, 0, 10); /* a lasting failure must not become a busy loop */
  for (int i = 0; i < count; i++) {
    called |= events[i].data.fd == gatherer->call_fd;
    if (events[i].events & (EPOLLHUP | EPOLLERR))
      sampling_note_hangup(gatherer->sampling, events[i].data.fd);
  }
  return called;
}

static void keep_pace(struct gatherer *gatherer) {
  uint64_t now_ns = clock_monotonic_ns();
  if (!gatherer->last_tick_ns)
    gatherer->last_tick_ns = now_ns;
  if (now_ns - gatherer->last_tick_ns >= TICK_NS)
    tick(gatherer, now_ns);
  sampling_pace(gatherer->sampling, gatherer->budget.slowdown);
}

void gatherer_work(struct gatherer *gatherer) {
  for (keep_pace(gatherer); !sleep_until_needed(gatherer); keep_pace(gatherer))
    gather(gatherer, false);
}

static int create_stacks(struct gatherer *gatherer, const struct options *options) {
  int error = worker_create("cpustall-files", FILE_JOBS_MAX, &gatherer->files);
  if (error == 0)
    error = watch(gatherer, worker_fd(gatherer->files));
  struct stacks_options stacks = {.max_bytes = memory_for_stacks(options),
                                  .worker = gatherer->files,
                                  .own_processes = options->target.own};
  return error < 0 ? error : stacks_create(&stacks, &gatherer->stacks);
}

static int create_parts(struct gatherer *gatherer, struct catalog *catalog) {
  const struct options *options = gatherer->options;
  int error;
  if ((error = gatherer->epoll_fd = descriptor_move_high(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
      (error = watch(gatherer, gatherer->call_fd)) < 0 ||
      (options->stacks.enable && (error = create_stacks(gatherer, options)) < 0) ||
      (options->probe && (error = probe_create(&gatherer->probe)) < 0))
    return error;
  struct analysis_options analysis = {
      .stacks = gatherer->stacks,
      .recording_max_bytes = memory_for_recording(options),
      .slow_cycles = options->memloads.slow_cycles,
      .by_socket = options->counters.by_socket,
      .by_cpu = options->counters.by_cpu,
  };
  if ((error = analysis_create(&analysis, &gatherer->analysis)) < 0)
    return error;
  return sampling_create(options, gatherer->target, catalog, gatherer->epoll_fd, gatherer->analysis,
                         &gatherer->sampling);
}

int gatherer_create(const struct options *options, const struct target *target,
                    struct catalog *catalog, int call_fd, struct gatherer **ret) {
  struct gatherer *gatherer = malloc(sizeof *gatherer);
  if (!gatherer)
    return -ENOMEM;
  *gatherer = (struct gatherer){.options = options, .target = target, .call_fd = call_fd};
  budget_init(&gatherer->budget, options->max_cpu_percent);
  int error = create_parts(gatherer, catalog);
  if (error < 0)
    gatherer_destroy(gatherer, 0);
  else
    *ret = gatherer;
  return error;
}

void gatherer_destroy(struct gatherer *gatherer, uint64_t patience_ns) {
  if (!gatherer)
    return;
  sampling_destroy(gatherer->sampling);
  analysis_destroy(gatherer->analysis);
  probe_destroy(gatherer->probe);
  tasks_destroy(gatherer->tasks);
  stacks_destroy(gatherer->stacks);
  worker_destroy(gatherer->files, patience_ns);
  cgroup_list_deinit(&gatherer->orders.cgroups);
  cleanup_close(&gatherer->epoll_fd);
  free(gatherer);
}
