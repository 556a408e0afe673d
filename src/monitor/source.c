#include "monitor/source.h"

#include "base/clock.h"

#include <errno.h>
#include <linux/capability.h>
#include <math.h>
#include <sched.h>
#include <string.h>

/* How the 128 MiB for rings are shared out, before they are divided among the CPUs. */
#define STACK_RINGS_BYTES (88 * MIB)
#define LOAD_RINGS_BYTES (32 * MIB) /* a CPU empties its whole PEBS buffer into one at once */
#define PROCESS_RINGS_BYTES (8 * MIB)
#define SMALL_RING_BYTES_MAX (512 * KIB)
#define STACK_RING_BYTES_MAX (8 * MIB)
/* Beside the copied stack: registers, a kernel call chain and the fixed fields. */
#define SAMPLE_OVERHEAD_BYTES 512

#define DEFAULT_FREQUENCY 49
#define DEFAULT_HOST_STACKS_PER_SECOND 2000
#define LOADS_PER_CPU_SECOND 200
#define HOST_LOADS_PER_SECOND_MIN 1000
#define HOST_LOADS_PER_SECOND_MAX 10000

#define FIRST_LOAD_PERIOD 10007
#define LEAST_LOAD_PERIOD 53
#define FIRST_SOFTWARE_PERIOD 101
#define FIRST_HARDWARE_PERIOD 1000003

/* A cycle time outside 0.2 to 10 GHz comes from a virtual PMU that does not really count. */
#define CYCLE_NS_MIN 0.1
#define CYCLE_NS_MAX 5.0

static bool is_memloads(const char *event) {
  return strcmp(event, "memloads") == 0;
}

static bool lists_memloads(const struct string_list *events) {
  for (size_t i = 0; i < events->count; i++)
    if (is_memloads(events->items[i]))
      return true;
  return false;
}

void source_init(struct source *source, enum source_kind kind, const char *event,
                 const struct options *options) {
  *source = (struct source){.kind = kind, .event = event};
  source->stream.loads = kind == SOURCE_LOADS;
  source->stream.unit = kind == SOURCE_CPU   ? PROFILE_NANOSECONDS
                        : is_memloads(event) ? PROFILE_CYCLES
                                             : PROFILE_EVENTS;
  /* Unless whole stacks were asked for, each load still names its own function. */
  if (kind != SOURCE_LOADS || (options->stacks.enable && !lists_memloads(&options->stacks.events)))
    source->stream.stack_event = event;
}

bool source_is_open(const struct source *source) {
  return source->sampler.cpu_count > 0;
}

static double cpu_count(const struct source_setting *setting) {
  return LARGER(cpu_list_count(&setting->cpus), 1);
}

/* Samples a second of one busy CPU, before any slowdown. */
static double stack_frequency(const struct source_setting *setting) {
  uint64_t chosen = setting->options->stacks.frequency;
  return chosen
             ? (double)chosen
             : fmin(DEFAULT_FREQUENCY, ceil(DEFAULT_HOST_STACKS_PER_SECOND / cpu_count(setting)));
}

uint64_t source_fit_period(struct source *source, const struct source_setting *setting) {
  if (source->kind == SOURCE_PROCESSES)
    return 1;
  if (source->kind == SOURCE_CPU) {
    double frequency = fmax(stack_frequency(setting) / setting->slowdown, 1);
    return (uint64_t)(NS_PER_S / frequency / source->ns_per_period_unit);
  }
  uint64_t chosen = source->kind == SOURCE_LOADS ? setting->options->memloads.period : 0;
  if (chosen)
    return (uint64_t)((double)chosen * setting->slowdown);
  double wanted =
      source->kind == SOURCE_EVENT
          ? stack_frequency(setting) * cpu_count(setting)
          : fmin(fmax(LOADS_PER_CPU_SECOND * cpu_count(setting), HOST_LOADS_PER_SECOND_MIN),
                 HOST_LOADS_PER_SECOND_MAX);
  pacer_update(&source->pacer, wanted / setting->slowdown, clock_monotonic_ns());
  return source->pacer.period;
}

static bool is_clock(const struct event_code *code) {
  return code->type == PERF_TYPE_SOFTWARE &&
         (code->config == PERF_COUNT_SW_CPU_CLOCK || code->config == PERF_COUNT_SW_TASK_CLOCK);
}

static void start_pacer(struct source *source, const struct sampling_event *event) {
  uint64_t first = event->suggested_period ? event->suggested_period : FIRST_HARDWARE_PERIOD;
  if (event->code.type == PERF_TYPE_SOFTWARE && !is_clock(&event->code))
    first = FIRST_SOFTWARE_PERIOD;
  /* The floor bounds the flood when a quiet event bursts, until the first wake-up corrects it. */
  uint64_t least = first / 16 | 1;
  if (is_memloads(source->event)) {
    first = FIRST_LOAD_PERIOD;
    least = LEAST_LOAD_PERIOD;
  }
  pacer_init(&source->pacer, first, least, clock_monotonic_ns());
}

static struct perf_event_attr attributes(struct source *source,
                                         const struct source_setting *setting,
                                         const struct event_code *code) {
  const struct options *options = setting->options;
  struct perf_event_attr attr = {
      .sample_period = source_fit_period(source, setting),
      .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
      .sample_id_all = 1,
      .use_clockid = options->tasks.enable,
      .clockid = options->tasks.enable ? CLOCK_MONOTONIC : 0,
  };
  if (source->kind == SOURCE_PROCESSES) {
    /* Not build_id: from Linux 5.12 on, asking for it marks the mapping records of every other
     * listener as holding one, which would spoil the operator's own `perf record`. */
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
    return attr;
  }
  attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CPU;
  /* Software events get this field wrong: a clock goes on reporting its first period after a
   * change, and any other ignores its period and samples every time. */
  if (code->type != PERF_TYPE_SOFTWARE)
    attr.sample_type |= PERF_SAMPLE_PERIOD;
  if (options->cgroup_globs.count)
    attr.sample_type |= PERF_SAMPLE_CGROUP;
  if (is_memloads(source->event))
    attr.sample_type |= PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_DATA_SRC;
  if (source->kind != SOURCE_LOADS) {
    attr.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr.exclude_callchain_user = 1;
    attr.exclude_idle = is_clock(code);
    attr.sample_regs_user = stacks_register_mask();
    attr.sample_stack_user = (uint32_t)options->stacks.stack_size;
  }
  return attr;
}

static size_t power_of_two_from(size_t size) {
  size_t power = (size_t)getpagesize();
  while (power < size)
    power *= 2;
  return power;
}

static void size_rings(const struct source *source, const struct source_setting *setting,
                       struct sampler_request *request) {
  size_t wanted = SMALL_RING_BYTES_MAX;
  size_t share = (source->kind == SOURCE_LOADS ? LOAD_RINGS_BYTES : PROCESS_RINGS_BYTES) /
                 request->event_count;
  request->least_ring_size = power_of_two_from(8 * KIB);
  if (source->kind == SOURCE_CPU || source->kind == SOURCE_EVENT) {
    size_t sample = setting->options->stacks.stack_size + SAMPLE_OVERHEAD_BYTES;
    double samples = fmax(stack_frequency(setting) / 5, 48); /* at least a fifth of a second */
    wanted = SMALLER(power_of_two_from(sample * (size_t)samples), STACK_RING_BYTES_MAX);
    share = STACK_RINGS_BYTES / request->event_count / setting->stack_source_count;
    request->least_ring_size = power_of_two_from(3 * sample);
  }
  request->ring_size = SMALLER(wanted, power_of_two_from(share + 1) / 2);
}

/* Opens the event that the catalog calls `name`, or else the software event `software`. */
static int open_on_cpus(struct source *source, const struct source_setting *setting,
                        const char *name, uint64_t software) {
  struct diagnosis *diagnosis = &source->diagnosis;
  CLEANUP_FREE struct sampler_event *events = calloc((size_t)cpu_count(setting), sizeof *events);
  struct sampler_request request = {.name = source->event,
                                    .events = events,
                                    .target = setting->target,
                                    .epoll_fd = setting->epoll_fd};
  if (!events) {
    diagnosis_set(diagnosis, SIGNAL_BROKEN, "out of memory");
    return -ENOMEM;
  }
  diagnosis_set(diagnosis, SIGNAL_BROKEN, "none of the Cpus is online");
  cpu_list_for_each (cpu, &setting->cpus) {
    struct sampling_event event = {.code = {.type = PERF_TYPE_SOFTWARE, .config = software}};
    if (name && catalog_sampling_event(setting->catalog, name, cpu, &event, diagnosis) < 0)
      continue;
    if (is_memloads(source->event))
      event.code.config1 = setting->options->memloads.threshold_cycles;
    if (!source->pacer.period)
      start_pacer(source, &event);
    events[request.event_count++] = (struct sampler_event){cpu, event.code, event.precise_ip,
                                                           event.needs_auxiliary, event.auxiliary};
  }
  /* CPU time from only some of the CPUs would mislead, so the caller turns to the clock. */
  if (!request.event_count ||
      (source->kind == SOURCE_CPU && (double)request.event_count < cpu_count(setting)))
    return -ENOENT;
  request.attr = attributes(source, setting, &events[0].code);
  size_rings(source, setting, &request);
  if (request.ring_size < request.least_ring_size) {
    diagnosis_set(diagnosis, SIGNAL_BROKEN, "%s: the rings of %zu CPUs do not fit in 128 MiB",
                  source->event, request.event_count);
    diagnosis_set_remedy(diagnosis, "use a smaller StackSize, fewer Stacks events or fewer Cpus");
    return -ENOSPC;
  }
  int error = sampler_open(&source->sampler, &request, diagnosis);
  if (error == 0)
    diagnosis_set(diagnosis, SIGNAL_WORKING, "sampling %s on %zu CPUs%s", name ? name : "cpu-clock",
                  request.event_count,
                  source->sampler.attr.exclude_kernel ? ", user mode only" : "");
  if (error == 0 && source->kind != SOURCE_LOADS && !setting->target->own &&
      !has_capability(CAP_SYS_PTRACE))
    diagnosis_set_remedy(diagnosis, "grant CAP_SYS_PTRACE, or other users' code may get no names");
  return error;
}

static bool cycles_count_truly(const struct source_setting *setting, double *ret_cycle_ns) {
  struct sampling_event cycles;
  struct diagnosis ignored;
  return catalog_sampling_event(setting->catalog, "cycles", sched_getcpu(), &cycles, &ignored) ==
             0 &&
         sampler_measure_cycle(&cycles.code, ret_cycle_ns) == 0 && *ret_cycle_ns >= CYCLE_NS_MIN &&
         *ret_cycle_ns <= CYCLE_NS_MAX;
}

static void open_cpu_time(struct source *source, const struct source_setting *setting) {
  if (setting->pmu_crowded || !cycles_count_truly(setting, &source->ns_per_period_unit) ||
      open_on_cpus(source, setting, "cycles", 0) < 0) {
    source->ns_per_period_unit = 1;
    open_on_cpus(source, setting, NULL, PERF_COUNT_SW_CPU_CLOCK);
  }
  source->stream.ns_per_count = source->ns_per_period_unit;
}

void source_open(struct source *source, const struct source_setting *setting) {
  if (source->kind == SOURCE_CPU)
    open_cpu_time(source, setting);
  else if (source->kind == SOURCE_PROCESSES)
    open_on_cpus(source, setting, NULL, PERF_COUNT_SW_DUMMY);
  else
    open_on_cpus(source, setting, source->event, 0);
}
