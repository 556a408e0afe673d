#include "monitor/sampler_list.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/drops.h"
#include "monitor/sampler_open.h"
#include "profile/waiter.h"

#include <math.h>
#include <string.h>
#include <sys/epoll.h>

/* Left over for programs' files and ITT clients. */
#define SPARE_DESCRIPTORS_MAX 1024
#define RETRY_INTERVALS_MAX 64
#define FULL_COVERAGE 0.95
/* Our own counter may be the one too many, so going back to cycles at once would flap. */
#define MULTIPLEXING_MEMORY_NS (3600 * NS_PER_S)

static void add_sampler(struct sampler_list *list, enum sampler_kind kind, const char *name) {
  sampler_init(&list->items[list->count], kind, name, &list->plan, (uint32_t)list->count);
  list->count++;
  if (sampler_kind_has_stacks(kind))
    list->plan.stack_sampler_count++;
}

/* Small rings first, so that the large ones shrink to the locked memory that is left. */
static void add_samplers(struct sampler_list *list, const struct options *options) {
  const struct stack_options *stacks = &options->stacks;
  if (stacks->enable)
    add_sampler(list, SAMPLER_PROCESSES, "process events");
  if (options->memloads.enable)
    add_sampler(list, SAMPLER_LOADS, "memloads");
  if (!stacks->enable)
    return;
  if (stacks->events.count == 0)
    add_sampler(list, SAMPLER_CPU, "cpu");
  for (size_t i = 0; i < SMALLER(stacks->events.count, STACK_EVENTS_MAX); i++) {
    const char *name = stacks->events.items[i];
    if (strcmp(name, PROFILE_WAIT_EVENT) != 0)
      add_sampler(list, strcmp(name, "cpu") == 0 ? SAMPLER_CPU : SAMPLER_EVENT, name);
  }
}

int sampler_list_init(struct sampler_list *list, const struct options *options,
                      const struct target *target, struct catalog *catalog) {
  memset(list, 0, sizeof *list);
  list->plan = (struct sampler_plan){
      .options = options,
      .target = target,
      .catalog = catalog,
      .slowdown = 1,
      .epoll_fd = descriptor_move_high(epoll_create1(EPOLL_CLOEXEC)),
  };
  add_samplers(list, options);
  return list->plan.epoll_fd < 0 ? list->plan.epoll_fd : 0;
}

void sampler_list_deinit(struct sampler_list *list) {
  for_each_sampler (sampler, list)
    sampler_close(sampler);
  cleanup_close(&list->plan.epoll_fd);
}

bool sampler_list_has_process_events(const struct sampler_list *list) {
  return list->items[0].kind == SAMPLER_PROCESSES && sampler_is_open(&list->items[0]);
}

/* Opening. */

static void drain(struct sampler_list *list) {
  if (list->reader.drain)
    list->reader.drain(list->reader.context);
}

/* All samplers leave out the same threads, and do so again each time they reopen. */
static void count_unsampled_threads(struct sampler_list *list, const struct sampler *sampler) {
  size_t unsampled = sampler_unsampled_threads(sampler);
  if (unsampled <= list->unsampled_threads)
    return;
  drops_add(DROP_UNSAMPLED_THREADS, unsampled - list->unsampled_threads);
  list->unsampled_threads = unsampled;
}

static void start_sampler(struct sampler_list *list, struct sampler *sampler) {
  sampler_open(sampler);
  count_unsampled_threads(list, sampler);
  int error = 0;
  if (sampler_is_open(sampler) && list->reader.start)
    error = list->reader.start(list->reader.context, sampler);
  if (error < 0) {
    sampler_close(sampler);
    diagnosis_set(&sampler->diagnosis, FEATURE_BROKEN, "cannot start %s: %s", sampler->name,
                  strerror(-error));
  }
}

/* Following the target. */

static bool follows_bottleneck(const struct sampler_list *list) {
  for (size_t i = 0; i < list->count; i++)
    if (list->items[i].follows_bottleneck)
      return true;
  return false;
}

/* Cycles miss part of the CPU time whenever their counter is multiplexed, which the clock never
 * does. Where that can happen unseen, the clock is used from the start: cgroups' counters compete
 * only while there is work, a command's samplers yield to a running daemon, and a hypervisor takes
 * counters away without telling. The clock also makes up for the counter that locating takes. */
static bool needs_clock(const struct sampler_list *list) {
  const struct sampler_plan *plan = &list->plan;
  return plan->options->cgroup_globs.count > 0 || plan->target->own || follows_bottleneck(list) ||
         catalog_cpu(plan->catalog)->is_guest || clock_monotonic_ns() < list->multiplexed_until_ns;
}

/* Closes the sampler of CPU time when it is to change between cycles and the clock. */
static void choose_cpu_event(struct sampler_list *list) {
  bool by_clock = needs_clock(list);
  if (by_clock == list->plan.cpu_by_clock)
    return;
  list->plan.cpu_by_clock = by_clock;
  for_each_sampler (sampler, list) {
    if (sampler->kind == SAMPLER_CPU && sampler_is_open(sampler)) {
      drain(list);
      sampler_close(sampler);
    }
  }
}

static bool any_is_open(struct sampler_list *list) {
  for_each_sampler (sampler, list)
    if (sampler_is_open(sampler))
      return true;
  return false;
}

/* Each thread of a process takes a descriptor for every CPU and sampler. Where there are too few,
 * all samplers keep to the same first threads, so that each of them gets some. */
static void share_descriptors(struct sampler_list *list) {
  struct sampler_plan *plan = &list->plan;
  plan->descriptors_per_thread = 0;
  for_each_sampler (sampler, list)
    plan->descriptors_per_thread += sampler_descriptors_per_thread(sampler);
  size_t spare = SMALLER(descriptors_limit() / 16, SPARE_DESCRIPTORS_MAX);
  size_t left = descriptors_left();
  size_t usable = left > spare ? left - spare : 0;
  plan->threads_with_descriptors = usable / LARGER(plan->descriptors_per_thread, 1);
}

/* Listing and opening thousands of threads in vain is too dear to repeat every interval. */
static bool must_pause(struct sampler_list *list) {
  bool short_of_descriptors = false;
  for_each_sampler (sampler, list)
    if (!sampler_is_open(sampler) && sampler->diagnosis.descriptors_needed)
      short_of_descriptors = true;
  if (!short_of_descriptors) {
    list->intervals_short = 0;
    return false;
  }
  list->intervals_short++;
  unsigned count = list->intervals_short;
  bool is_power_of_two = (count & (count - 1)) == 0;
  return !is_power_of_two && count % RETRY_INTERVALS_MAX != 0;
}

static void start_closed_samplers(struct sampler_list *list, bool even_unsupported) {
  if (list->plan.target->kind == TARGET_PID && !any_is_open(list))
    share_descriptors(list);
  for_each_sampler (sampler, list) {
    bool worth_trying = even_unsupported || sampler->diagnosis.state != FEATURE_UNSUPPORTED;
    /* Without process events, addresses would be named from maps that may no longer hold. */
    if (sampler_kind_has_stacks(sampler->kind) && !sampler_list_has_process_events(list))
      sampler->diagnosis = list->items[0].diagnosis;
    else if (!sampler_is_open(sampler) && worth_trying)
      start_sampler(list, sampler);
  }
}

void sampler_list_locate(struct sampler_list *list, const struct tree_node *node) {
  for_each_sampler (sampler, list) {
    if (!sampler->follows_bottleneck || sampler->node == node)
      continue;
    drain(list);
    sampler_close(sampler);
    sampler_set_node(sampler, node);
  }
}

void sampler_list_follow(struct sampler_list *list, const struct cpu_list *cpus,
                         const struct pmu_usage *usage) {
  if (list->count == 0)
    return;
  if (usage && usage->cycles_coverage < FULL_COVERAGE)
    list->multiplexed_until_ns = clock_monotonic_ns() + MULTIPLEXING_MEMORY_NS;
  uint64_t identity;
  list->target_missing = target_identify(list->plan.target, &identity, &list->why_missing) < 0;
  if (list->target_missing)
    return; /* what is open stays so, for the children that a process leaves behind */
  choose_cpu_event(list);
  /* A thread's events outlast a CPU's absence; those bound to the CPU alone are dead for good. */
  uint64_t generation = list->plan.target->kind == TARGET_PID ? 0 : cpus_generation(cpus);
  /* Rates and ring sizes depend on the CPUs, so any change reopens all. */
  bool changed = identity != list->plan.target_identity || generation != list->cpus_generation ||
                 !cpu_list_equal(cpus, &list->plan.cpus);
  if (changed) {
    drain(list);
    for_each_sampler (sampler, list)
      sampler_close(sampler);
    list->plan.cpus = *cpus;
    list->plan.target_identity = identity;
    list->cpus_generation = generation;
  }
  if (changed || !must_pause(list))
    start_closed_samplers(list, changed);
}

/* Sharing the PMU. */

static void add_demand(const struct sampler *sampler, struct sampler_demand *demand) {
  const char *name = sampler->kind == SAMPLER_CPU ? "cycles" : sampler->name;
  struct sampling_event event;
  struct diagnosis ignored;
  if (catalog_sampling_event(sampler->plan->catalog, name, -1, &event, &ignored) < 0 ||
      event.code.type == PERF_TYPE_SOFTWARE)
    return;
  if (event.needs_auxiliary)
    demand->events[demand->count++] = event.auxiliary;
  if (event_is_memloads(name))
    event.code.config1 = sampler->plan->options->memloads.threshold_cycles;
  demand->events[demand->count++] = event.code;
}

int sampler_list_find_demand(const struct options *options, const struct target *target,
                             struct catalog *catalog, struct sampler_demand *ret) {
  _Static_assert(2 * SAMPLERS_MAX <= SAMPLER_EVENTS_MAX, "each may have an auxiliary event");
  struct sampler_list list;
  int error = sampler_list_init(&list, options, target, catalog);
  *ret = (struct sampler_demand){.locates = follows_bottleneck(&list)};
  for_each_sampler (sampler, &list) {
    bool is_clock = sampler->kind == SAMPLER_CPU && needs_clock(&list);
    if (sampler->kind != SAMPLER_PROCESSES && !is_clock && !sampler->follows_bottleneck)
      add_demand(sampler, ret);
  }
  sampler_list_deinit(&list);
  return error;
}

/* Periods. */

static bool target_is_there(struct sampler_list *list) {
  uint64_t identity;
  return target_identify(list->plan.target, &identity, &list->why_missing) == 0;
}

static void change_period(struct sampler_list *list, struct sampler *sampler, uint64_t period) {
  /* Samples that do not carry their period are read as having the current one. */
  drain(list);
  if (list->plan.target->kind != TARGET_PID && sampler_set_period(sampler, period) == 0)
    return;
  if (target_is_there(list)) {
    sampler_close(sampler);
    start_sampler(list, sampler);
  } else if (period > sampler->attr.sample_period) {
    sampler_close(sampler); /* orphans are out of reach, and too costly as they are */
  }
}

void sampler_list_fit_periods(struct sampler_list *list) {
  for_each_sampler (sampler, list) {
    if (!sampler_is_open(sampler))
      continue;
    uint64_t period = sampler_fit_period(sampler);
    if (period != sampler->attr.sample_period)
      change_period(list, sampler, period);
  }
}

/* Health. */

/* An event that was asked for by name and cannot be had is a fault, whatever the hardware. */
static void add_stack_diagnosis(struct diagnosis *stacks, const struct diagnosis *event) {
  if (stacks->state == FEATURE_OFF ||
      (stacks->state == FEATURE_WORKING && event->state != FEATURE_WORKING))
    *stacks = *event;
  if (stacks->state == FEATURE_UNSUPPORTED)
    stacks->state = FEATURE_BROKEN;
}

void sampler_list_describe(struct sampler_list *list, struct health *health) {
  health->features[FEATURE_STACKS] = (struct diagnosis){0};
  health->features[FEATURE_MEMLOADS] = (struct diagnosis){0};
  health->frequency = NAN;
  for_each_sampler (sampler, list) {
    const struct diagnosis *diagnosis = sampler_diagnosis(sampler);
    if (list->target_missing && diagnosis->state != FEATURE_UNSUPPORTED)
      diagnosis = &list->why_missing;
    if (sampler->kind == SAMPLER_LOADS)
      health->features[FEATURE_MEMLOADS] = *diagnosis;
    bool for_waits_alone = sampler->kind == SAMPLER_PROCESSES && !list->plan.stack_sampler_count;
    if (sampler_kind_has_stacks(sampler->kind) || for_waits_alone)
      add_stack_diagnosis(&health->features[FEATURE_STACKS], diagnosis);
    if (sampler->kind == SAMPLER_CPU && sampler_is_open(sampler)) {
      double period_ns = (double)sampler->attr.sample_period * sampler->stream.ns_per_count;
      health->frequency = round(10 * NS_PER_S / period_ns) / 10;
    }
  }
}
