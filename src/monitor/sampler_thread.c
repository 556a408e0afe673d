#include "monitor/sampler_thread.h"

#include "base/clock.h"
#include "base/thread.h"
#include "latency/probe.h"
#include "monitor/memory.h"
#include "monitor/python_copier.h"
#include "monitor/sampler_list.h"
#include "monitor/sampler_rings.h"
#include "profile/waiter.h"
#include "runtimes/python/python.h"
#include "samples/order.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define TICK_NS NS_PER_S
/* A command's processes are often brief, and their files are easiest to find while they live. */
#define COMMAND_DRAIN_NS (50 * NS_PER_MS)

/* The upper half of a descriptor's epoll data. Lower numbers are those of samplers. */
enum waker { WAKER_HANDOVER = SAMPLERS_MAX, WAKER_STACKS, WAKER_TASKS, WAKER_WAITS };

struct sampler_thread {
  struct handover handover;
  pthread_t pthread;
  bool started;

  /* The rest is the thread's own, once it runs. */
  const struct options *options;
  struct interval_request request;
  struct sampler_list samplers;

  struct analysis *analysis;
  struct stacks *stacks;
  struct copier *copier; /* of Python frames; the stacks own it; NULL without Runtimes */
  struct probe *probe;
  struct waits *waits; /* borrowed; NULL when they are off */
  struct tasks *tasks;
  struct diagnosis tasks_diagnosis; /* while there are none */
  bool probed_this_interval;

  struct budget budget;
  double interval_slowdown;
  uint64_t last_drain_ns, last_tick_ns;
  uint64_t sampling_cpu_ns; /* the part of this thread's time that fewer samples would reduce */
  struct cpu_spent spent_at_last_tick;

  struct ordered_ring *rings; /* room for those of every sampler */
  size_t ring_capacity;
  uint64_t scratch[RECORD_BYTES_MAX / sizeof(uint64_t)];
};

static struct recording *current_recording(struct sampler_thread *thread) {
  return analysis_recording(thread->analysis);
}

static int wake_on(struct sampler_thread *thread, int fd, enum waker waker) {
  struct epoll_event interest = {.events = EPOLLIN, .data.u64 = (uint64_t)waker << 32};
  return epoll_ctl(thread->samplers.plan.epoll_fd, EPOLL_CTL_ADD, fd, &interest) < 0 ? -errno : 0;
}

/* Draining. */

static void service_stacks(struct sampler_thread *thread) {
  if (thread->stacks)
    stacks_service(thread->stacks, &current_recording(thread)->profile);
  if (thread->copier)
    python_copier_attach(thread->copier, &thread->samplers);
}

/* Only work on samples goes through here. Were the opening of events counted too, a process's new
 * period would cost enough to call for a longer one, and so on down to the slowest rate. */
static void count_as_sampling(struct sampler_thread *thread,
                              void (*work)(struct sampler_thread *)) {
  uint64_t before_ns = clock_thread_cpu_ns();
  work(thread);
  thread->sampling_cpu_ns += clock_thread_cpu_ns() - before_ns;
}

static bool takes_wait_stacks(const struct sampler_thread *thread) {
  return thread->waits && waits_have_stacks(thread->waits) &&
         sampler_list_has_process_events(&thread->samplers);
}

static void add_waits_until(struct sampler_thread *thread, uint64_t time_ns) {
  if (!thread->waits)
    return;
  for (;;) {
    struct wait_sample *sample = waits_take_sample(thread->waits, time_ns);
    if (!sample)
      return;
    if (takes_wait_stacks(thread))
      analysis_add_wait(thread->analysis, sample, thread->copier);
    wait_sample_destroy(sample);
  }
}

/* A wait is unwound with the mappings of its own time, so it goes ahead of any later change. */
static void take_record(void *owner, const struct record *record, void *context) {
  struct sampler_thread *thread = context;
  if (record->kind != RECORD_SAMPLE)
    add_waits_until(thread, record->time_ns);
  sampler_take_record(owner, record, thread->analysis);
}

static void take_records(struct sampler_thread *thread) {
  size_t count = 0;
  for_each_sampler (sampler, &thread->samplers) {
    for (size_t cpu = 0; cpu < sampler->cpu_limit; cpu++) {
      struct ring *ring = &sampler->cpus[cpu].ring;
      if (ring->control)
        thread->rings[count++] =
            (struct ordered_ring){.ring = ring, .attr = &sampler->attr, .owner = sampler};
    }
  }
  analysis_begin_batch(thread->analysis);
  order_drain(thread->rings, count, thread->scratch, take_record, thread);
  add_waits_until(thread, thread->last_drain_ns);
  if (thread->copier)
    copier_service(thread->copier);
  service_stacks(thread);
}

static void drain(struct sampler_thread *thread) {
  thread->last_drain_ns = clock_monotonic_ns();
  if (thread->tasks)
    tasks_service(thread->tasks);
  count_as_sampling(thread, take_records);
}

/* A whole fraction of the tick, so that the tick needs no wake-up of its own. */
static uint64_t drain_period_ns(struct sampler_thread *thread) {
  uint64_t within_ns = thread->samplers.plan.target->own ? COMMAND_DRAIN_NS : TICK_NS;
  if (thread->tasks)
    within_ns = SMALLER(within_ns, TASKS_JOIN_WITHIN_MS * NS_PER_MS);
  for_each_sampler (sampler, &thread->samplers) {
    uint64_t sampler_ns = sampler_drain_within_ns(sampler);
    within_ns = SMALLER(within_ns, sampler_ns);
  }
  return TICK_NS / ((TICK_NS + within_ns - 1) / within_ns);
}

/* Beginning an interval. */

static void drain_for_list(void *context) {
  drain(context);
}

static int start_sampler(void *context, struct sampler *sampler) {
  struct sampler_thread *thread = context;
  size_t rings = thread->samplers.count * (size_t)cpu_list_count(&thread->samplers.plan.cpus);
  int error = array_reserve(&thread->rings, &thread->ring_capacity, rings, sizeof *thread->rings);
  if (error < 0)
    return error;
  if (thread->copier)
    python_copier_start(thread->copier, &thread->samplers, sampler);
  error = sampler_set_enabled(sampler, true);
  if (error == 0 && sampler->kind == SAMPLER_PROCESSES)
    analysis_note_gap(thread->analysis);
  return error;
}

/* Tried each interval, since the daemon before us may still hold the socket. */
static void start_tasks(struct sampler_thread *thread) {
  struct diagnosis *diagnosis = &thread->tasks_diagnosis;
  if (tasks_create(&thread->options->tasks, thread->samplers.plan.target, &thread->tasks,
                   diagnosis) < 0)
    return;
  int error = wake_on(thread, tasks_fd(thread->tasks), WAKER_TASKS);
  if (error < 0) {
    diagnosis_set(diagnosis, FEATURE_BROKEN, "cannot wait for clients: %s", strerror(-error));
    tasks_destroy(thread->tasks);
    thread->tasks = NULL;
  }
  analysis_set_tasks(thread->analysis, thread->tasks);
}

/* Opening can be slow, so this comes after the reply. */
static void begin_interval(struct sampler_thread *thread, const struct pmu_usage *usage) {
  if (thread->options->tasks.enable && !thread->tasks)
    start_tasks(thread);
  analysis_set_cgroups(thread->analysis, &thread->request.cgroups);
  sampler_list_locate(&thread->samplers, thread->request.located);
  sampler_list_follow(&thread->samplers, &thread->request.cpus, usage);
}

/* Pacing. */

/* Of the threads and the process that work for this thread. */
static uint64_t workers_cpu_ns(struct sampler_thread *thread) {
  uint64_t waits_ns = thread->waits ? waits_cpu_ns(thread->waits) : 0;
  uint64_t stacks_ns = thread->stacks ? stacks_cpu_ns(thread->stacks) : 0;
  return waits_ns + stacks_ns;
}

static void run_probe(struct sampler_thread *thread) {
  thread->probed_this_interval = true;
  if (thread->probe)
    probe_run(thread->probe, &thread->request.cpus, &current_recording(thread)->latencies);
}

static uint64_t growth(uint64_t now, uint64_t before) {
  return now > before ? now - before : 0;
}

static struct cpu_spent cpu_spent_so_far(struct sampler_thread *thread) {
  uint64_t census_ns = thread->waits ? waits_census_cpu_ns(thread->waits) : 0;
  uint64_t own_fixed_ns = clock_thread_cpu_ns() - thread->sampling_cpu_ns;
  return (struct cpu_spent){
      .sampling_ns = thread->sampling_cpu_ns + growth(workers_cpu_ns(thread), census_ns),
      .fixed_ns = own_fixed_ns + census_ns + thread->request.other_cpu_ns,
  };
}

static void tick(struct sampler_thread *thread, uint64_t now_ns) {
  run_probe(thread);
  struct cpu_spent total = cpu_spent_so_far(thread);
  const struct cpu_spent *before = &thread->spent_at_last_tick;
  struct cpu_spent spent = {.sampling_ns = growth(total.sampling_ns, before->sampling_ns),
                            .fixed_ns = growth(total.fixed_ns, before->fixed_ns)};
  budget_spend(&thread->budget, spent, now_ns - thread->last_tick_ns);
  thread->spent_at_last_tick = total;
  thread->last_tick_ns = now_ns;
  thread->samplers.plan.slowdown = thread->budget.slowdown;
  if (thread->waits)
    waits_set_slowdown(thread->waits, thread->budget.slowdown);
  thread->interval_slowdown = fmax(thread->interval_slowdown, thread->budget.slowdown);
}

/* Health. */

static void describe_stacks(struct stacks *stacks, struct health *health) {
  struct stacks_health found;
  stacks_check_health(stacks, &found);
  health->features[FEATURE_SYMBOLIZER] = found.symbolizer;
  health->memory_bytes += (double)found.bytes;
  health->file_wait_seconds = (double)found.longest_job_ns / NS_PER_S;
  health->named_frames_percent = found.named_frames_percent;
}

static void describe(struct sampler_thread *thread, struct health *health) {
  sampler_list_describe(&thread->samplers, health);
  if (thread->probe)
    health->features[FEATURE_PROBE] = *probe_diagnosis(thread->probe);
  health->features[FEATURE_TASKS] =
      thread->tasks ? *tasks_diagnosis(thread->tasks) : thread->tasks_diagnosis;
  if (thread->tasks)
    health->memory_bytes += (double)tasks_bytes(thread->tasks);
  health->named_frames_percent = NAN;
  if (thread->stacks)
    describe_stacks(thread->stacks, health);
}

/* Ending an interval. */

static void name_stacks(struct sampler_thread *thread) {
  struct profile *profile = &current_recording(thread)->profile;
  if (thread->request.final_timeout_ns)
    stacks_finish(thread->stacks, profile, thread->request.final_timeout_ns);
  else
    stacks_flush(thread->stacks, profile, thread->request.names_timeout_ns);
}

static void note_samplers(struct sampler_thread *thread, struct recording *recording) {
  uint32_t event;
  for_each_sampler (sampler, &thread->samplers) {
    if (!sampler_is_open(sampler))
      continue;
    if (sampler->kind == SAMPLER_LOADS) {
      recording->memload_threshold_cycles = thread->options->memloads.threshold_cycles;
      recording->memload_period = sampler->attr.sample_period;
    }
    /* Listed even without a sample, so that an idle interval reads as none, not as unknown. */
    if (sampler->stream.stack_event)
      profile_add_event(&recording->profile, sampler->stream.stack_event, sampler->stream.unit,
                        &event);
  }
  if (takes_wait_stacks(thread))
    profile_add_event(&recording->profile, PROFILE_WAIT_EVENT, PROFILE_NANOSECONDS, &event);
}

static void end_interval(struct sampler_thread *thread) {
  const struct interval_request *request = &thread->request;
  drain(thread);
  if (thread->stacks)
    count_as_sampling(thread, name_stacks);
  /* With an Interval of a second, ticks alone would now and then leave one without the probe. */
  if (!thread->probed_this_interval)
    run_probe(thread);
  thread->probed_this_interval = false;
  if (thread->tasks && !request->leave_tasks)
    tasks_collect(thread->tasks, analysis_cgroups(thread->analysis),
                  &current_recording(thread)->latencies);

  for_each_sampler (sampler, &thread->samplers)
    sampler_follow_pmu(sampler, &request->pmu);

  struct interval_reply reply = {.slowdown = thread->interval_slowdown,
                                 .fixed_cost_too_high = budget_is_overrun(&thread->budget)};
  thread->interval_slowdown = thread->budget.slowdown;
  if (analysis_take(thread->analysis, &reply.recording) == 0) {
    note_samplers(thread, reply.recording);
    reply.recording->max_slowdown = reply.slowdown;
    reply.health.memory_bytes = (double)recording_bytes(reply.recording);
  }
  describe(thread, &reply.health);
  reply.cpu_ns = clock_thread_cpu_ns() + workers_cpu_ns(thread);
  handover_reply(&thread->handover, &reply);
}

/* The loop. */

struct wakeup {
  bool handover, rings;
};

static struct wakeup sleep_until(struct sampler_thread *thread, uint64_t deadline_ns) {
  struct epoll_event events[64];
  int timeout_ms = (int)((clock_ns_until(deadline_ns) + NS_PER_MS - 1) / NS_PER_MS);
  int count = epoll_wait(thread->samplers.plan.epoll_fd, events, ARRAY_LENGTH(events), timeout_ms);
  struct wakeup wakeup = {.handover = count < 0};
  if (count < 0 && errno != EINTR)
    poll(NULL, 0, 10); /* a lasting failure must not become a busy loop */
  for (int i = 0; i < count; i++) {
    uint32_t waker = (uint32_t)(events[i].data.u64 >> 32);
    uint32_t cpu = (uint32_t)events[i].data.u64;
    if (waker == WAKER_HANDOVER)
      wakeup.handover = true;
    else if (waker == WAKER_STACKS)
      count_as_sampling(thread, service_stacks);
    else if (waker == WAKER_TASKS)
      tasks_service(thread->tasks);
    else if (waker == WAKER_WAITS)
      wakeup.rings |= eventfd_read(waits_fd(thread->waits), &(eventfd_t){0}) == 0;
    else if (sampler_note_wakeup(&thread->samplers.items[waker], cpu, events[i].events))
      wakeup.rings = true;
  }
  return wakeup;
}

static void drain_and_pace(struct sampler_thread *thread) {
  drain(thread);
  bool new_second = thread->last_drain_ns - thread->last_tick_ns >= TICK_NS;
  if (new_second)
    tick(thread, thread->last_drain_ns);
  if (sampler_list_has_process_events(&thread->samplers) &&
      sampler_limit_process_records(&thread->samplers.items[0], new_second))
    analysis_note_gap(thread->analysis);
  sampler_list_fit_periods(&thread->samplers);
}

static void *run(void *argument) {
  struct sampler_thread *thread = argument;
  thread->last_drain_ns = clock_monotonic_ns();
  thread->last_tick_ns = thread->last_drain_ns;
  thread->sampling_cpu_ns = 0; /* until now it was another thread's time */
  for (;;) {
    uint64_t drain_ns = thread->last_drain_ns + drain_period_ns(thread);
    uint64_t due_ns = SMALLER(drain_ns, thread->last_tick_ns + TICK_NS);
    struct wakeup wakeup = sleep_until(thread, due_ns);
    if (wakeup.rings || clock_monotonic_ns() >= due_ns)
      drain_and_pace(thread);
    if (!wakeup.handover)
      continue;
    enum handover_news news = handover_receive(&thread->handover, &thread->request);
    if (news == HANDOVER_STOP)
      return NULL;
    if (news == HANDOVER_END_INTERVAL) {
      end_interval(thread);
      begin_interval(thread, &thread->request.pmu);
    }
  }
}

/* Creating. */

/* Call sampler_thread_destroy whether or not it fails. */
static int init(struct sampler_thread *thread, const struct options *options,
                const struct target *target, struct catalog *catalog,
                const struct interval_request *request) {
  thread->options = options;
  thread->request.cpus = request->cpus;
  thread->interval_slowdown = 1;
  budget_init(&thread->budget, options->max_cpu_percent);
  int handover_error = handover_init(&thread->handover);
  int error = sampler_list_init(&thread->samplers, options, target, catalog);
  if (error < 0)
    return error;
  if (handover_error < 0)
    return handover_error;
  thread->samplers.plan.pinned = request->pmu.pinned;
  thread->samplers.reader =
      (struct sampler_reader){.context = thread, .drain = drain_for_list, .start = start_sampler};
  return cgroup_list_copy(&request->cgroups, &thread->request.cgroups);
}

static int create_stacks(struct sampler_thread *thread) {
  struct stacks_options options = {.max_bytes = memory_for_stacks(thread->options),
                                   .use_workers = true,
                                   .own_processes = thread->options->target.own,
                                   .read_runtimes = thread->options->stacks.runtimes};
  int error = stacks_create(&options, &thread->stacks);
  if (error < 0)
    return error;
  thread->copier = python_copier(stacks_runtime(thread->stacks, &python_runtime));
  return wake_on(thread, stacks_fd(thread->stacks), WAKER_STACKS);
}

static int create_analysis(struct sampler_thread *thread) {
  const struct options *options = thread->options;
  struct analysis_options analysis = {
      .stacks = thread->stacks,
      .recording_max_bytes = memory_for_recording(options),
      .slow_cycles = options->memloads.slow_cycles,
      .by_socket = options->counters.by_socket,
      .by_cpu = options->counters.by_cpu,
  };
  return analysis_create(&analysis, &thread->analysis);
}

static int start(struct sampler_thread *thread, struct health *ret_health) {
  int error = wake_on(thread, thread->handover.fd, WAKER_HANDOVER);
  if (error == 0 && thread->options->stacks.enable)
    error = create_stacks(thread);
  if (error == 0 && thread->waits)
    error = wake_on(thread, waits_fd(thread->waits), WAKER_WAITS);
  if (error == 0 && thread->options->probe)
    error = probe_create(&thread->probe);
  if (error == 0)
    error = create_analysis(thread);
  if (error < 0)
    return error;
  begin_interval(thread, NULL);
  struct interval_reply first = {.slowdown = 1};
  describe(thread, &first.health);
  handover_reply(&thread->handover, &first);
  *ret_health = first.health;
  error = thread_start("cpustall", run, thread, &thread->pthread);
  thread->started = error == 0;
  return error;
}

int sampler_thread_create(const struct options *options, const struct target *target,
                          struct catalog *catalog, struct waits *waits,
                          const struct interval_request *request, struct sampler_thread **ret,
                          struct health *ret_health) {
  struct sampler_thread *thread = calloc(1, sizeof *thread);
  if (!thread)
    return -ENOMEM;
  thread->waits = waits;
  int error = init(thread, options, target, catalog, request);
  if (error == 0)
    error = start(thread, ret_health);
  if (error < 0)
    sampler_thread_destroy(thread, 0);
  else
    *ret = thread;
  return error;
}

void sampler_thread_destroy(struct sampler_thread *thread, uint64_t timeout_ns) {
  if (!thread)
    return;
  if (thread->started) {
    handover_ask_to_stop(&thread->handover);
    pthread_join(thread->pthread, NULL);
  }
  sampler_list_deinit(&thread->samplers);
  free(thread->rings);
  analysis_destroy(thread->analysis);
  probe_destroy(thread->probe);
  tasks_destroy(thread->tasks);
  stacks_destroy(thread->stacks, timeout_ns);
  cgroup_list_deinit(&thread->request.cgroups);
  handover_deinit(&thread->handover);
  free(thread);
}

void sampler_thread_end_interval(struct sampler_thread *thread,
                                 const struct interval_request *request,
                                 struct interval_reply *ret) {
  handover_ask(&thread->handover, request, ret);
}
