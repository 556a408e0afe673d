#include "monitor/sampler_plan.h"

#include "kernel/cgroups.h"
#include "stacks/stacks.h"

#include <math.h>
#include <string.h>
#include <time.h>

/* How the 128 MiB for rings are shared out, before they are divided among the CPUs. */
#define STACK_RINGS_BYTES (88 * MIB)
#define LOAD_RINGS_BYTES (32 * MIB)
#define PROCESS_RINGS_BYTES (8 * MIB)
#define SMALL_RING_BYTES_MAX (512 * KIB)
#define STACK_RING_BYTES_MAX (8 * MIB)
/* A ring is drained when it may be half full, so this allows one wake-up a second. */
#define STACK_RING_SECONDS 2
#define STACK_RING_SAMPLES_MIN 48
/* Beside the copied stack: two sets of registers, 127 kernel frames and the fixed fields. */
#define SAMPLE_OVERHEAD_BYTES 1664

#define DEFAULT_FREQUENCY 49
#define DEFAULT_HOST_STACKS_PER_SECOND 2000
#define LOADS_PER_CPU_SECOND 200
#define HOST_LOADS_PER_SECOND_MIN 1000
#define HOST_LOADS_PER_SECOND_MAX 10000

#define FIRST_LOAD_PERIOD 10007
#define LEAST_LOAD_PERIOD 53
#define FIRST_SOFTWARE_PERIOD 101
#define FIRST_HARDWARE_PERIOD 1000003

bool event_is_memloads(const char *name) {
  return strcmp(name, "memloads") == 0;
}

static bool event_is_clock(const struct event_code *code) {
  return code->type == PERF_TYPE_SOFTWARE &&
         (code->config == PERF_COUNT_SW_CPU_CLOCK || code->config == PERF_COUNT_SW_TASK_CLOCK);
}

static double cpu_count(const struct sampler_plan *plan) {
  return LARGER(cpu_list_count(&plan->cpus), 1);
}

double planned_stack_frequency(const struct sampler_plan *plan) {
  if (plan->options->stacks.frequency)
    return (double)plan->options->stacks.frequency;
  return fmin(DEFAULT_FREQUENCY, ceil(DEFAULT_HOST_STACKS_PER_SECOND / cpu_count(plan)));
}

double planned_sample_rate(const struct sampler_plan *plan, enum sampler_kind kind) {
  if (kind != SAMPLER_LOADS)
    return planned_stack_frequency(plan) * cpu_count(plan);
  double rate = fmax(LOADS_PER_CPU_SECOND * cpu_count(plan), HOST_LOADS_PER_SECOND_MIN);
  return fmin(rate, HOST_LOADS_PER_SECOND_MAX);
}

struct period_range planned_periods(const struct sampler_plan *plan, enum sampler_kind kind,
                                    const char *name, const struct sampling_event *event) {
  if (event_is_memloads(name)) {
    /* Where each CPU is allowed fewer samples, the usual first period would be a flood. */
    double thinning = LOADS_PER_CPU_SECOND * cpu_count(plan) / planned_sample_rate(plan, kind);
    uint64_t first = (uint64_t)(FIRST_LOAD_PERIOD * fmax(thinning, 1)) | 1;
    return (struct period_range){.first = first, .least = LEAST_LOAD_PERIOD};
  }
  uint64_t first = event->suggested_period ? event->suggested_period : FIRST_HARDWARE_PERIOD;
  if (event->code.type == PERF_TYPE_SOFTWARE && !event_is_clock(&event->code))
    first = FIRST_SOFTWARE_PERIOD;
  /* The floor bounds the flood when a quiet event bursts, until the first wake-up corrects it. */
  return (struct period_range){.first = first, .least = first / 16 | 1};
}

static void ask_for_stacks(const struct sampler_plan *plan, const struct sampling_event *event,
                           struct perf_event_attr *attr) {
  /* The chain's user part leads from one of Go's stacks to another. See unwind/frame_chain.h. */
  attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr->exclude_idle = event_is_clock(&event->code);
  attr->sample_regs_user = stacks_register_mask();
  attr->sample_stack_user = (uint32_t)plan->options->stacks.stack_size;
  /* Kernels from before April 2025 take the user's registers from the PEBS record only when these
   * are asked for too. Otherwise they pair the record's address with the interrupt's stack. */
  if (event->precise_ip) {
    attr->sample_type |= PERF_SAMPLE_REGS_INTR;
    attr->sample_regs_intr = stacks_register_mask();
  }
}

struct perf_event_attr planned_attr(const struct sampler_plan *plan, enum sampler_kind kind,
                                    const char *name, const struct sampling_event *event) {
  struct perf_event_attr attr = {
      .size = sizeof attr,
      .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
      .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
      .sample_id_all = 1,
      /* Tasks are timed by this clock. It also rules out batched PEBS, for which the kernel would
       * stop and restart the PMU at every context switch (intel_pmu_large_pebs_flags). */
      .use_clockid = 1,
      .clockid = CLOCK_MONOTONIC,
  };
  if (kind == SAMPLER_PROCESSES) {
    /* Not build_id: from Linux 5.12 on, asking for it marks the mapping records of every other
     * listener as holding one, which would spoil the operator's own `perf record`. */
    attr.mmap = 1;
    attr.mmap2 = 1;
    attr.comm = 1;
    attr.comm_exec = 1;
    attr.task = 1;
    return attr;
  }
  attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CPU;
  /* Software events get this field wrong: a clock goes on reporting its first period after a
   * change, and any other ignores its period and samples every time. */
  if (event->code.type != PERF_TYPE_SOFTWARE)
    attr.sample_type |= PERF_SAMPLE_PERIOD;
  if (cgroup_ids_of_samples_are_v2())
    attr.sample_type |= PERF_SAMPLE_CGROUP;
  if (event_is_memloads(name))
    attr.sample_type |= PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_DATA_SRC;
  if (sampler_kind_has_stacks(kind))
    ask_for_stacks(plan, event, &attr);
  return attr;
}

static size_t power_of_two_from(size_t size) {
  size_t power = (size_t)getpagesize();
  while (power < size)
    power *= 2;
  return power;
}

static size_t power_of_two_within(size_t size) {
  return power_of_two_from(size + 1) / 2;
}

size_t planned_stack_sample_bytes(const struct sampler_plan *plan) {
  return plan->options->stacks.stack_size + SAMPLE_OVERHEAD_BYTES;
}

struct ring_sizes planned_ring_sizes(const struct sampler_plan *plan, enum sampler_kind kind,
                                     size_t ring_count) {
  if (!sampler_kind_has_stacks(kind)) {
    size_t share = (kind == SAMPLER_LOADS ? LOAD_RINGS_BYTES : PROCESS_RINGS_BYTES) / ring_count;
    return (struct ring_sizes){.wanted = SMALLER(SMALL_RING_BYTES_MAX, power_of_two_within(share)),
                               .least = power_of_two_from(8 * KIB)};
  }
  size_t sample_bytes = planned_stack_sample_bytes(plan);
  double samples = fmax(STACK_RING_SECONDS * planned_stack_frequency(plan), STACK_RING_SAMPLES_MIN);
  size_t wanted = SMALLER(power_of_two_from(sample_bytes * (size_t)samples), STACK_RING_BYTES_MAX);
  size_t share = STACK_RINGS_BYTES / ring_count / plan->stack_sampler_count;
  return (struct ring_sizes){.wanted = SMALLER(wanted, power_of_two_within(share)),
                             .least = power_of_two_from(3 * sample_bytes)};
}
