#include "monitor/sampler_open.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "monitor/sampler_rings.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>

/* Threads times CPUs, for a process. */
#define THREAD_EVENTS_MAX 65536
/* A cycle time outside 0.2 to 10 GHz comes from a virtual PMU that does not really count. */
#define CYCLE_NS_MIN 0.1
#define CYCLE_NS_MAX 5.0
/* How far a period may be from the fitting one. A process's events are reopened to change it. */
#define PERIOD_TOLERANCE 1.15
#define PID_PERIOD_TOLERANCE 2.0

/* The members of the event set. */

static int open_leader(const struct sampler *sampler, const struct sampling_event *event,
                       const struct event_site *site) {
  struct perf_event_attr attr = perf_attr_for(&event->auxiliary);
  attr.disabled = 1;
  attr.pinned = sampler->plan->pinned;
  attr.read_format = sampler->attr.read_format;
  attr.exclude_guest = 1;
  attr.use_clockid = sampler->attr.use_clockid;
  attr.clockid = sampler->attr.clockid;
  return perf_open(&attr, site, -1);
}

static int open_event(struct sampler *sampler, const struct sampling_event *event,
                      const struct event_site *site, int leader) {
  struct perf_event_attr *attr = &sampler->attr;
  attr->type = event->code.type;
  attr->config = event->code.config;
  attr->config1 = event->code.config1;
  attr->config2 = event->code.config2;
  attr->exclude_user |= event->code.exclude_user;
  attr->exclude_kernel |= event->code.exclude_kernel;
  attr->precise_ip = event->precise_ip;
  /* Level 2 gives the address of the instruction but the registers from after it, so a push or a
   * call would send the unwinder to the wrong slot. Level 1 has both from after it. */
  if (sampler_kind_has_stacks(sampler->kind))
    attr->precise_ip = SMALLER(event->precise_ip, 1);
  /* Some kernels from 6.0 to 6.6 leave PEBS on in a guest, whose memory it then overwrites. */
  if (event->precise_ip || event->code.exclude_guest)
    attr->exclude_guest = 1;
  attr->disabled = leader < 0;
  attr->pinned = leader < 0 && sampler->plan->pinned && attr->type != PERF_TYPE_SOFTWARE;
  attr->watermark = 1;
  attr->wakeup_watermark = sampler_watermark(sampler);
  return perf_open(attr, site, leader);
}

static int open_fds(struct sampler *sampler, const struct event_member *member) {
  const struct sampling_event *event = &sampler->cpus[member->site.cpu].event;
  int leader = -1;
  if (event->needs_auxiliary) {
    leader = open_leader(sampler, event, &member->site);
    if (leader < 0)
      return leader;
  }
  int fd = open_event(sampler, event, &member->site, leader);
  if (fd < 0) {
    cleanup_close(&leader);
    return fd;
  }
  *(struct sampler_fds *)member->events =
      (struct sampler_fds){.open = true, .event = fd, .leader = leader};
  return 0;
}

static int open_members(void *owner, struct event_member *members, size_t count) {
  struct sampler *sampler = owner;
  bool is_process = sampler->plan->target->kind == TARGET_PID;
  if (is_process && sampler->events.options.max_threads == 0)
    return -EMFILE;
  bool any_open = false;
  int refused_thread = 0;
  sampler->refused_threads = 0;
  for (size_t i = 0; i < count; i++) {
    const struct event_site *site = &members[i].site;
    if (!sampler->cpus[site->cpu].has_event || (is_process && site->handle == refused_thread))
      continue;
    int error = open_fds(sampler, &members[i]);
    /* A CPU may go offline, and a thread may end, just before we reach it. */
    if (error == -ENODEV || error == -ESRCH)
      continue;
    /* A set-uid child is closed to an unprivileged user, but the rest of the family is not. */
    if (error == -EACCES && site->handle != members[0].site.handle) {
      refused_thread = site->handle;
      sampler->refused_threads++;
      continue;
    }
    if (error == 0)
      error = sampler_connect_ring(sampler, i);
    if (error < 0)
      return error;
    any_open = true;
  }
  if (any_open)
    return 0;
  return is_process ? -ESRCH : -ENODEV;
}

static void close_member(void *owner, struct event_member *member) {
  struct sampler *sampler = owner;
  struct sampler_fds *fds = member->events;
  if (!fds->open)
    return;
  sampler_disconnect_ring(sampler, member);
  cleanup_close(&fds->event);
  cleanup_close(&fds->leader);
}

void sampler_close(struct sampler *sampler) {
  event_set_close(&sampler->events);
  free(sampler->cpus);
  sampler->cpus = NULL;
  sampler->cpu_limit = 0;
  sampler->has_program = false;
}

/* The whole sampler. */

static size_t thread_cap(const struct sampler_plan *plan) {
  return THREAD_EVENTS_MAX / (size_t)cpu_list_count(&plan->cpus);
}

static int open_with_largest_rings(struct sampler *sampler, const struct perf_event_attr *attr,
                                   struct ring_sizes sizes) {
  const struct sampler_plan *plan = sampler->plan;
  sampler->events.options = (struct event_set_options){
      .target = plan->target,
      .events_size = sizeof(struct sampler_fds),
      .threads_on_each_cpu = true,
      .max_threads = SMALLER(plan->threads_with_descriptors, thread_cap(plan)),
      .owner = sampler,
      .open = open_members,
      .close = close_member,
  };
  for (sampler->ring_size = sizes.wanted;; sampler->ring_size /= 2) {
    sampler->attr = *attr;
    sampler->ring_refused = false;
    int error = event_set_follow(&sampler->events, plan->target_identity, &plan->cpus);
    if (!sampler->ring_refused || sampler->ring_size <= sizes.least)
      return error;
  }
}

/* EINVAL does not say which field the kernel lacks, so each is tried without before both are. */
static int open_with_most_fields(struct sampler *sampler, struct perf_event_attr attr,
                                 struct ring_sizes sizes) {
  const uint64_t omissions[] = {
      0,
      PERF_SAMPLE_CGROUP,        /* before Linux 5.7, or built without CONFIG_CGROUP_PERF */
      PERF_SAMPLE_WEIGHT_STRUCT, /* before 5.12 */
      PERF_SAMPLE_CGROUP | PERF_SAMPLE_WEIGHT_STRUCT,
  };
  uint64_t wanted = attr.sample_type;
  int error = -EINVAL;
  for (size_t i = 0; error == -EINVAL && i < ARRAY_LENGTH(omissions); i++) {
    if (omissions[i] & ~wanted)
      continue;
    attr.sample_type = wanted & ~omissions[i];
    if (omissions[i] & PERF_SAMPLE_WEIGHT_STRUCT)
      attr.sample_type |= PERF_SAMPLE_WEIGHT;
    error = open_with_largest_rings(sampler, &attr, sizes);
    /* Kernel lockdown forbids the interrupt's registers. */
    if (error == -EPERM && !sampler->ring_refused && (attr.sample_type & PERF_SAMPLE_REGS_INTR)) {
      attr.sample_type &= ~(uint64_t)PERF_SAMPLE_REGS_INTR;
      error = open_with_largest_rings(sampler, &attr, sizes);
    }
  }
  return error;
}

size_t sampler_descriptors_per_thread(const struct sampler *sampler) {
  const struct sampler_plan *plan = sampler->plan;
  if (sampler->kind == SAMPLER_PROCESSES || sampler->kind == SAMPLER_CPU ||
      sampler->follows_bottleneck)
    return (size_t)cpu_list_count(&plan->cpus);
  size_t count = 0;
  cpu_list_for_each (cpu, &plan->cpus) {
    struct sampling_event event;
    struct diagnosis ignored;
    if (catalog_sampling_event(plan->catalog, sampler->name, cpu, &event, &ignored) == 0)
      count += event.needs_auxiliary ? 2 : 1;
  }
  return count;
}

/* Finds on each CPU the event that the catalog calls `name`, or else the software event `software`.
 * Returns how many have it, and the first one's in `ret_event`. */
static size_t find_events(struct sampler *sampler, const char *name, uint64_t software,
                          struct sampling_event *ret_event) {
  const struct sampler_plan *plan = sampler->plan;
  size_t count = 0;
  diagnosis_set(&sampler->diagnosis, FEATURE_BROKEN, "none of the Cpus is online");
  cpu_list_for_each (cpu, &plan->cpus) {
    struct sampling_event event = {.code = {.type = PERF_TYPE_SOFTWARE, .config = software}};
    if (name && catalog_sampling_event(plan->catalog, name, cpu, &event, &sampler->diagnosis) < 0)
      continue;
    if (event_is_memloads(sampler->name))
      event.code.config1 = plan->options->memloads.threshold_cycles;
    sampler->cpus[cpu].has_event = true;
    sampler->cpus[cpu].event = event;
    if (count == 0)
      *ret_event = event;
    count++;
  }
  return count;
}

static int allocate_cpus(struct sampler *sampler) {
  size_t limit = cpu_list_limit(&sampler->plan->cpus);
  sampler->cpus = malloc(limit * sizeof *sampler->cpus);
  if (!sampler->cpus)
    return -ENOMEM;
  sampler->cpu_limit = limit;
  for (size_t cpu = 0; cpu < limit; cpu++)
    sampler->cpus[cpu] = (struct sampler_cpu){.ring_fd = -1, .polled_member = SIZE_MAX};
  return 0;
}

size_t sampler_unsampled_threads(const struct sampler *sampler) {
  return event_set_threads_left_out(&sampler->events) + sampler->refused_threads;
}

static size_t descriptors_needed(const struct sampler *sampler) {
  if (sampler->plan->target->kind == TARGET_PID)
    return sampler->events.thread_count * sampler->plan->descriptors_per_thread;
  return sampler_descriptors_per_thread(sampler);
}

static bool exceeds_thread_cap(const struct sampler *sampler) {
  return sampler->events.thread_count > thread_cap(sampler->plan);
}

static void explain_threads_left_out(struct sampler *sampler) {
  struct diagnosis *why = &sampler->diagnosis;
  size_t threads = sampler->events.thread_count;
  size_t sampled = sampler->events.options.max_threads;
  if (exceeds_thread_cap(sampler)) {
    diagnosis_set(why, FEATURE_BROKEN,
                  "only %zu of the target's %zu threads are sampled, and on %d CPUs no limit of "
                  "descriptors allows more than %zu",
                  sampled, threads, cpu_list_count(&sampler->plan->cpus),
                  thread_cap(sampler->plan));
    perf_advise_descriptors(DESCRIPTORS_BEYOND_REACH, why);
    return;
  }
  diagnosis_set(why, FEATURE_BROKEN,
                "the limit of %zu descriptors lets only %zu of the target's %zu threads be sampled",
                descriptors_limit(), sampled, threads);
  perf_advise_descriptors(descriptors_needed(sampler), why);
}

static void explain_failure(struct sampler *sampler, int error, size_t ring_count) {
  struct diagnosis *why = &sampler->diagnosis;
  if (error == -EMFILE && exceeds_thread_cap(sampler)) {
    explain_threads_left_out(sampler);
    return;
  }
  if (!sampler->ring_refused) {
    perf_explain(error, sampler->name, sampler->plan->target->kind, descriptors_needed(sampler),
                 why);
    return;
  }
  diagnosis_set(why, FEATURE_BROKEN,
                "%s: cannot map %zu KiB of locked memory for each of %zu CPUs: %s", sampler->name,
                sampler->ring_size / KIB, ring_count, strerror(-error));
  if (error == -EPERM)
    diagnosis_set_remedy(why, "grant CAP_IPC_LOCK, or set LimitMEMLOCK=160M in collectd's unit");
}

static void explain_success(struct sampler *sampler, const char *name, size_t ring_count) {
  if (event_set_threads_left_out(&sampler->events) > 0) {
    explain_threads_left_out(sampler);
    return;
  }
  diagnosis_set(&sampler->diagnosis, FEATURE_WORKING, "sampling %s on %zu CPUs%s",
                name ? name : "cpu-clock", ring_count,
                sampler->attr.exclude_kernel ? ", user mode only" : "");
  if (sampler->kind != SAMPLER_LOADS && !sampler->plan->target->own &&
      !has_capability(CAP_SYS_PTRACE))
    diagnosis_set_remedy(&sampler->diagnosis,
                         "grant CAP_SYS_PTRACE, or other users' code may get no names");
}

static void start_pacer(struct sampler *sampler, const struct sampling_event *event) {
  const struct sampler_plan *plan = sampler->plan;
  struct period_range periods = planned_periods(plan, sampler->kind, sampler->name, event);
  sampler->pacer = (struct pacer){
      .period = periods.first,
      .least_period = periods.least,
      .tolerance = plan->target->kind == TARGET_PID ? PID_PERIOD_TOLERANCE : PERIOD_TOLERANCE,
      .window_start_ns = clock_monotonic_ns(),
  };
}

static int open_on_cpus(struct sampler *sampler, const char *name, uint64_t software) {
  const struct sampler_plan *plan = sampler->plan;
  struct sampling_event event;
  size_t ring_count = find_events(sampler, name, software, &event);
  if (ring_count == 0)
    return -ENOENT;
  /* CPU time from only some of the CPUs would mislead, so the caller turns to the clock. */
  if (sampler->kind == SAMPLER_CPU && ring_count < (size_t)cpu_list_count(&plan->cpus))
    return -ENOENT;
  struct ring_sizes sizes = planned_ring_sizes(plan, sampler->kind, ring_count);
  if (sizes.wanted < sizes.least) {
    diagnosis_set(&sampler->diagnosis, FEATURE_BROKEN,
                  "%s: the rings of %zu CPUs do not fit in 128 MiB", sampler->name, ring_count);
    diagnosis_set_remedy(&sampler->diagnosis,
                         "use a smaller StackSize, fewer Stacks events or fewer Cpus");
    return -ENOSPC;
  }
  if (!sampler->pacer.period)
    start_pacer(sampler, &event);
  struct perf_event_attr attr = planned_attr(plan, sampler->kind, sampler->name, &event);
  attr.sample_period = sampler_fit_period(sampler);
  int error = open_with_most_fields(sampler, attr, sizes);
  if (error < 0)
    explain_failure(sampler, error, ring_count);
  else
    explain_success(sampler, name, ring_count);
  return error;
}

static int open_named(struct sampler *sampler, const char *name, uint64_t software) {
  int error = allocate_cpus(sampler);
  if (error < 0)
    diagnosis_set(&sampler->diagnosis, FEATURE_BROKEN, "out of memory");
  else
    error = open_on_cpus(sampler, name, software);
  if (error < 0)
    sampler_close(sampler);
  return error;
}

/* Times the cycles of the calling thread for a millisecond. False when they do not count truly. */
static bool measure_cycle(struct catalog *catalog, double *ret_ns) {
  struct sampling_event cycles;
  struct diagnosis ignored;
  if (catalog_sampling_event(catalog, "cycles", sched_getcpu(), &cycles, &ignored) < 0)
    return false;
  struct perf_event_attr attr = perf_attr_for(&cycles.code);
  attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
  struct event_site self = {.kind = TARGET_PID, .handle = gettid(), .cpu = -1};
  CLEANUP_CLOSE int fd = perf_open(&attr, &self, -1);
  if (fd < 0)
    return false;
  /* The monotonic clock is read in user mode, which may be all that we are allowed to count. */
  uint64_t end_ns = clock_monotonic_ns() + NS_PER_MS;
  while (clock_monotonic_ns() < end_ns)
    continue;
  struct {
    uint64_t count, running_ns;
  } reading;
  if (read(fd, &reading, sizeof reading) != sizeof reading || !reading.count)
    return false;
  *ret_ns = (double)reading.running_ns / (double)reading.count;
  return *ret_ns >= CYCLE_NS_MIN && *ret_ns <= CYCLE_NS_MAX;
}

static void open_cpu_time(struct sampler *sampler) {
  bool on_cycles = !sampler->plan->cpu_by_clock &&
                   measure_cycle(sampler->plan->catalog, &sampler->ns_per_period_unit) &&
                   open_named(sampler, "cycles", 0) == 0;
  if (!on_cycles) {
    sampler->ns_per_period_unit = 1;
    open_named(sampler, NULL, PERF_COUNT_SW_CPU_CLOCK);
  }
  sampler->stream.ns_per_count = sampler->ns_per_period_unit;
}

static bool can_locate_any_node(struct catalog *catalog) {
  const struct tree *tree = tree_get();
  struct event_code code;
  for (size_t i = 0; tree && i < tree->count; i++)
    if (catalog_find_locator(catalog, &tree->nodes[i], &code))
      return true;
  return false;
}

static void explain_waiting_for_node(struct sampler *sampler) {
  const struct sampler_plan *plan = sampler->plan;
  struct diagnosis *why = &sampler->diagnosis;
  if (!plan->options->counters.enable) {
    diagnosis_set(why, FEATURE_UNSUPPORTED, "the event " BOTTLENECK_EVENT " needs top-down");
    diagnosis_set_remedy(why, "set Enable true in <Counters>");
  } else if (catalog_pmu_count(plan->catalog) == 0) {
    catalog_explain_no_pmu(why);
  } else if (!can_locate_any_node(plan->catalog)) {
    diagnosis_set(why, FEATURE_UNSUPPORTED,
                  "the event " BOTTLENECK_EVENT " needs events that locate top-down nodes, and "
                  "model %s has none",
                  catalog_events(plan->catalog, 0, false)->model->name);
  } else {
    diagnosis_set(why, FEATURE_WORKING, "sampling on the flagged top-down node, when there is one");
  }
}

void sampler_open(struct sampler *sampler) {
  sampler->process_records.paused = false;
  sampler->times = (struct event_times){0};
  if (sampler->kind == SAMPLER_CPU)
    open_cpu_time(sampler);
  else if (sampler->kind == SAMPLER_PROCESSES)
    open_named(sampler, NULL, PERF_COUNT_SW_DUMMY);
  else if (sampler->follows_bottleneck && !sampler->node)
    explain_waiting_for_node(sampler);
  else
    open_named(sampler, sampler->name, 0);
}
