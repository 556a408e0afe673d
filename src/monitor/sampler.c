#include "monitor/sampler.h"

#include "base/clock.h"
#include "base/drops.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>

/* Past this, the period follows a change in the CPUs' speed. */
#define CYCLE_DRIFT_MAX 0.25
/* Below this, a few samples would have to stand for too many. */
#define COVERAGE_MIN 0.05
/* Counters rotate every few milliseconds, so a shorter time says little about coverage. */
#define COVERAGE_MIN_NS (100 * NS_PER_MS)
/* Process records have no period to lengthen. This many a second take about 1% of a CPU. */
#define PROCESS_RECORDS_PER_PERCENT 5000

static bool lists_memloads(const struct string_list *events) {
  for (size_t i = 0; i < events->count; i++)
    if (event_is_memloads(events->items[i]))
      return true;
  return false;
}

void sampler_init(struct sampler *sampler, enum sampler_kind kind, const char *name,
                  const struct sampler_plan *plan, uint32_t number) {
  const struct stack_options *stacks = &plan->options->stacks;
  *sampler =
      (struct sampler){.kind = kind, .name = name, .plan = plan, .number = number, .coverage = 1};
  sampler->follows_bottleneck = strcmp(name, BOTTLENECK_EVENT) == 0;
  sampler->stream.loads = kind == SAMPLER_LOADS;
  sampler->stream.unit = event_is_memloads(name) ? PROFILE_CYCLES : PROFILE_EVENTS;
  if (kind == SAMPLER_CPU)
    sampler->stream.unit = PROFILE_NANOSECONDS;
  if (sampler_kind_has_stacks(kind))
    sampler->stream.stack_event = name;
  /* Unless whole stacks were asked for, each load still names its own function. */
  if (kind == SAMPLER_LOADS && stacks->enable && !lists_memloads(&stacks->events))
    sampler->stream.stack_event = name;
}

void sampler_set_node(struct sampler *sampler, const struct tree_node *node) {
  sampler_init(sampler, SAMPLER_EVENT, BOTTLENECK_EVENT, sampler->plan, sampler->number);
  sampler->node = node;
  if (!node)
    return;
  sampler->name = node->name;
  sampler->stream.stack_event = node->stacks_name;
}

bool sampler_is_open(const struct sampler *sampler) {
  return sampler->cpus != NULL;
}

/* Control. */

int sampler_set_enabled(struct sampler *sampler, bool enabled) {
  unsigned long request = enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
  for (size_t i = 0; i < sampler->events.count; i++) {
    const struct sampler_fds *fds = sampler_fds_at(sampler, i);
    if (fds->open && ioctl(fds->leader >= 0 ? fds->leader : fds->event, request, 0) < 0)
      return -errno;
  }
  return 0;
}

int sampler_attach_program(struct sampler *sampler, int program_fd) {
  sampler->has_program = true;
  for (size_t i = 0; i < sampler->events.count; i++) {
    const struct sampler_fds *fds = sampler_fds_at(sampler, i);
    /* A thread may have ended since. */
    if (fds->open && ioctl(fds->event, PERF_EVENT_IOC_SET_BPF, program_fd) < 0 && errno != ENODEV)
      return -errno;
  }
  return 0;
}

uint64_t sampler_fit_period(struct sampler *sampler) {
  const struct sampler_plan *plan = sampler->plan;
  if (sampler->kind == SAMPLER_PROCESSES)
    return 1;
  if (sampler->kind == SAMPLER_CPU) {
    double frequency = fmax(planned_stack_frequency(plan) / plan->slowdown, 1);
    return (uint64_t)(NS_PER_S / frequency / sampler->ns_per_period_unit);
  }
  if (sampler->kind == SAMPLER_LOADS && plan->options->memloads.period)
    return (uint64_t)((double)plan->options->memloads.period * plan->slowdown);
  pacer_update(&sampler->pacer, planned_sample_rate(plan, sampler->kind) / plan->slowdown,
               clock_monotonic_ns());
  return sampler->pacer.period;
}

int sampler_set_period(struct sampler *sampler, uint64_t period) {
  for (size_t i = 0; i < sampler->events.count; i++) {
    const struct sampler_fds *fds = sampler_fds_at(sampler, i);
    if (fds->open && ioctl(fds->event, PERF_EVENT_IOC_PERIOD, &period) < 0)
      return -errno;
  }
  sampler->attr.sample_period = period;
  return 0;
}

bool sampler_limit_process_records(struct sampler *sampler, bool new_second) {
  double allowed = PROCESS_RECORDS_PER_PERCENT * fmax(sampler->plan->options->max_cpu_percent, 1);
  bool was_paused = sampler->process_records.paused;
  if (new_second) {
    sampler->process_records.count = 0;
    if (was_paused)
      sampler->process_records.paused = sampler_set_enabled(sampler, true) < 0;
    return was_paused;
  }
  if (!was_paused && (double)sampler->process_records.count > allowed) {
    sampler->process_records.paused = true;
    sampler_set_enabled(sampler, false);
    drops_add(DROP_LOST_PROCESS_RECORDS, 1);
  }
  return false;
}

/* Weights. */

static void follow_ghz(struct sampler *sampler, double ghz) {
  if (!(ghz > 0))
    return;
  sampler->stream.ns_per_count = 1 / ghz;
  if (fabs(sampler->ns_per_period_unit * ghz - 1) > CYCLE_DRIFT_MAX)
    sampler->ns_per_period_unit = 1 / ghz;
}

/* -ENOSPC when a pinned event found no counter, after which it reads as empty. */
static int read_times(const struct sampler *sampler, struct event_times *ret) {
  *ret = (struct event_times){0};
  for (size_t i = 0; i < sampler->events.count; i++) {
    const struct sampler_fds *fds = sampler_fds_at(sampler, i);
    if (!fds->open)
      continue;
    struct {
      uint64_t count;
      struct event_times times;
    } reading = {0};
    /* A group runs as a whole, and it is the leader that is pinned. */
    ssize_t size = read(fds->leader >= 0 ? fds->leader : fds->event, &reading, sizeof reading);
    if (size < 0)
      return negative_errno();
    if (size == 0)
      return -ENOSPC;
    ret->enabled_ns += reading.times.enabled_ns;
    ret->running_ns += reading.times.running_ns;
  }
  return 0;
}

static void measure_coverage(struct sampler *sampler, const struct pmu_usage *usage) {
  struct event_times now;
  if (read_times(sampler, &now) < 0 || now.enabled_ns < sampler->times.enabled_ns + COVERAGE_MIN_NS)
    return;
  double running_share = (double)(now.running_ns - sampler->times.running_ns) /
                         (double)(now.enabled_ns - sampler->times.enabled_ns);
  /* A thread has an event for each CPU. All of them are enabled, and one at most runs. */
  if (sampler->plan->target->kind == TARGET_PID)
    running_share *= cpu_list_count(&sampler->plan->cpus);
  sampler->times = now;
  sampler->starved = running_share < COVERAGE_MIN;
  if (running_share >= 1)
    sampler->coverage = 1;
  else
    sampler->coverage = fmax(pmu_usage_coverage(usage, running_share), COVERAGE_MIN);
}

void sampler_follow_pmu(struct sampler *sampler, const struct pmu_usage *usage) {
  if (!sampler_is_open(sampler) || sampler->attr.type == PERF_TYPE_SOFTWARE)
    return;
  if (sampler->kind == SAMPLER_CPU) {
    follow_ghz(sampler, usage->ghz);
  } else if (sampler->plan->pinned) {
    sampler->starved = read_times(sampler, &sampler->times) == -ENOSPC;
  } else if (sampler->plan->target->kind == TARGET_PID && !sampler->plan->target->own) {
    /* A thread's event for one CPU stays enabled while the thread runs on CPUs that are not
     * sampled, so its times tell nothing. The thread's counters take their turns in the same
     * rotation. */
    sampler->coverage = usage->cycles_coverage >= COVERAGE_MIN ? usage->cycles_coverage : 1;
  } else {
    measure_coverage(sampler, usage);
  }
}

const struct diagnosis *sampler_diagnosis(const struct sampler *sampler) {
  static const struct diagnosis starved = {
      .state = FEATURE_BROKEN,
      .reason = "other events leave a sampler next to no time on the PMU",
      .remedy = "stop the program that pins counters, or count and sample fewer events",
  };
  return sampler_is_open(sampler) && sampler->starved ? &starved : &sampler->diagnosis;
}

/* Records. */

static void take_loss(struct sampler *sampler, uint64_t count, struct analysis *analysis) {
  if (sampler->kind == SAMPLER_PROCESSES) {
    drops_add(DROP_LOST_PROCESS_RECORDS, count);
    analysis_note_gap(analysis);
    return;
  }
  /* Nothing but samples goes through this ring, so the process maps still hold. */
  sampler->pacer.events += (double)count * (double)sampler->attr.sample_period;
  analysis_add(analysis, &sampler->stream,
               &(struct record){.kind = RECORD_LOST_SAMPLES, .lost_count = count});
}

/* Cycles tick in an idle task that polls. The clock leaves that task out by itself. */
static bool is_idle_time(const struct sampler *sampler, const struct sample *sample) {
  return sampler->kind == SAMPLER_CPU && sampler->attr.type != PERF_TYPE_SOFTWARE &&
         sample->pid == 0 && !sample->registers;
}

static void take_sample(struct sampler *sampler, const struct record *record,
                        struct analysis *analysis) {
  if (is_idle_time(sampler, &record->sample))
    return;
  sampler->pacer.events += (double)record->sample.period;
  if (sampler->coverage >= 1) {
    analysis_add(analysis, &sampler->stream, record);
    return;
  }
  struct record scaled = *record;
  scaled.sample.period = (uint64_t)llround((double)record->sample.period / sampler->coverage);
  analysis_add(analysis, &sampler->stream, &scaled);
}

void sampler_take_record(void *owner, const struct record *record, void *context) {
  struct sampler *sampler = owner;
  struct analysis *analysis = context;
  if (record->kind == RECORD_SAMPLE) {
    take_sample(sampler, record, analysis);
  } else if (record->kind == RECORD_LOST) {
    take_loss(sampler, record->lost_count, analysis);
  } else {
    sampler->process_records.count++;
    analysis_add(analysis, &sampler->stream, record);
  }
}
