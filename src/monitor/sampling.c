#include "monitor/sampling.h"

#include "base/clock.h"
#include "base/drops.h"
#include "monitor/source.h"
#include "samples/order.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define SOURCES_MAX (STACK_EVENTS_MAX + 2)
/* Past this, the period follows a change in the CPUs' speed. */
#define CLOCK_DRIFT_MAX 0.25
/* Process records have no period to lengthen. This many a second take about 1% of a CPU. */
#define PROCESS_RECORDS_PER_PERCENT 5000
#define FULL_COVERAGE 0.95
/* Our own counter may be the one too many, so going back at once would flap. */
#define CROWDING_MEMORY_NS (3600 * NS_PER_S)

struct sampling {
  struct source_setting setting;
  struct analysis *analysis;
  struct source sources[SOURCES_MAX];
  size_t source_count;
  uint64_t target_identity, cpus_generation;
  uint64_t pmu_crowded_until_ns;
  uint64_t process_second_ns; /* when the count of process records began */
  bool processes_paused;
  bool target_missing;
  struct diagnosis why_missing;
  struct ordered_ring *rings; /* room for those of every open source */
  size_t ring_capacity;
  uint64_t scratch[RECORD_BYTES_MAX / sizeof(uint64_t)];
};

static void add_source(struct sampling *sampling, enum source_kind kind, const char *event) {
  source_init(&sampling->sources[sampling->source_count++], kind, event, sampling->setting.options);
  sampling->setting.stack_source_count += kind == SOURCE_CPU || kind == SOURCE_EVENT;
}

int sampling_create(const struct options *options, const struct target *target,
                    struct catalog *catalog, int epoll_fd, struct analysis *analysis,
                    struct sampling **ret) {
  struct sampling *sampling = calloc(1, sizeof *sampling);
  if (!sampling)
    return -ENOMEM;
  sampling->setting = (struct source_setting){.options = options,
                                              .target = target,
                                              .catalog = catalog,
                                              .slowdown = 1,
                                              .epoll_fd = epoll_fd};
  sampling->analysis = analysis;
  /* Small rings first, so that the large ones shrink to the locked memory that is left. */
  if (options->stacks.enable)
    add_source(sampling, SOURCE_PROCESSES, "process events");
  if (options->memloads.enable)
    add_source(sampling, SOURCE_LOADS, "memloads");
  const struct string_list *events = &options->stacks.events;
  size_t count = options->stacks.enable ? LARGER(events->count, 1) : 0;
  for (size_t i = 0; i < SMALLER(count, STACK_EVENTS_MAX); i++) {
    const char *event = events->count ? events->items[i] : "cpu";
    add_source(sampling, strcmp(event, "cpu") == 0 ? SOURCE_CPU : SOURCE_EVENT, event);
  }
  *ret = sampling;
  return 0;
}

static void close_sources(struct sampling *sampling) {
  for (size_t i = 0; i < sampling->source_count; i++)
    sampler_close(&sampling->sources[i].sampler);
}

void sampling_destroy(struct sampling *sampling) {
  if (!sampling)
    return;
  close_sources(sampling);
  free(sampling->rings);
  free(sampling);
}

static void take_record(void *owner, const struct record *record, void *context) {
  struct source *source = owner;
  struct analysis *analysis = context;
  if (record->kind == RECORD_LOST && source->kind == SOURCE_PROCESSES) {
    drops_add(DROP_LOST_PROCESS_RECORDS, record->lost_count);
    analysis_note_gap(analysis);
    return;
  }
  struct record lost_samples;
  if (record->kind == RECORD_LOST) {
    /* Nothing but samples goes through this ring, so the process maps still hold. */
    lost_samples = (struct record){.kind = RECORD_LOST_SAMPLES, .lost_count = record->lost_count};
    record = &lost_samples;
    source->pacer.events += (double)record->lost_count * (double)source->sampler.attr.sample_period;
  } else if (record->kind == RECORD_SAMPLE) {
    source->pacer.events += (double)record->sample.period;
  } else if (source->kind == SOURCE_PROCESSES) {
    source->pacer.events++;
  }
  analysis_add(analysis, &source->stream, record);
}

void sampling_drain(struct sampling *sampling, bool flush) {
  if (!sampling->analysis)
    return;
  size_t count = 0;
  for (size_t i = 0; i < sampling->source_count; i++) {
    struct source *source = &sampling->sources[i];
    if (flush)
      sampler_flush(&source->sampler);
    for (size_t j = 0; j < source->sampler.cpu_count; j++)
      if (source->sampler.cpus[j].ring.control)
        sampling->rings[count++] = (struct ordered_ring){
            .ring = &source->sampler.cpus[j].ring, .attr = &source->sampler.attr, .owner = source};
  }
  analysis_begin_batch(sampling->analysis);
  order_drain(sampling->rings, count, sampling->scratch, take_record, sampling->analysis);
}

static void start_source(struct sampling *sampling, struct source *source) {
  size_t rings = sampling->source_count * (size_t)cpu_list_count(&sampling->setting.cpus);
  int error =
      array_reserve(&sampling->rings, &sampling->ring_capacity, rings, sizeof *sampling->rings);
  if (error == 0)
    source_open(source, &sampling->setting);
  if (error == 0 && sampling->analysis)
    error = sampler_set_enabled(&source->sampler, true);
  if (error < 0) {
    sampler_close(&source->sampler);
    diagnosis_set(&source->diagnosis, SIGNAL_BROKEN, "cannot start %s: %s", source->event,
                  strerror(-error));
  }
  if (source->kind == SOURCE_PROCESSES && source_is_open(source) && sampling->analysis)
    analysis_note_gap(sampling->analysis);
}

/* Without process events, addresses would be named from maps that may no longer hold. */
static bool must_wait_for_processes(const struct sampling *sampling, const struct source *source) {
  return (source->kind == SOURCE_CPU || source->kind == SOURCE_EVENT) &&
         !source_is_open(&sampling->sources[0]);
}

void sampling_follow(struct sampling *sampling, const struct cpu_list *cpus) {
  struct source_setting *setting = &sampling->setting;
  if (!sampling->source_count)
    return;
  uint64_t identity;
  sampling->target_missing =
      target_identify(setting->target, &identity, &sampling->why_missing) < 0;
  if (sampling->target_missing)
    return; /* what is open stays so, for the children that a process leaves behind */

  /* A thread's events outlast a CPU's absence; those bound to the CPU are dead for good. */
  uint64_t generation = setting->target->kind == TARGET_PID ? 0 : cpus_generation(cpus);
  bool changed = identity != sampling->target_identity || generation != sampling->cpus_generation ||
                 memcmp(cpus, &setting->cpus, sizeof *cpus) != 0;
  if (changed) {
    sampling_drain(sampling, true);
    close_sources(sampling);
    setting->cpus = *cpus;
    sampling->target_identity = identity;
    sampling->cpus_generation = generation;
  }
  for (size_t i = 0; i < sampling->source_count; i++) {
    struct source *source = &sampling->sources[i];
    if (must_wait_for_processes(sampling, source))
      source->diagnosis = sampling->sources[0].diagnosis;
    else if (!source_is_open(source) && (changed || source->diagnosis.state != SIGNAL_UNSUPPORTED))
      start_source(sampling, source);
  }
}

/* A storm of mappings or forks is shut out for the rest of its second; /proc fills the gap. */
static void pace_processes(struct sampling *sampling, struct source *source) {
  uint64_t now_ns = clock_monotonic_ns();
  double allowed =
      PROCESS_RECORDS_PER_PERCENT * fmax(sampling->setting.options->max_cpu_percent, 1);
  if (now_ns - sampling->process_second_ns >= NS_PER_S) {
    sampling->process_second_ns = now_ns;
    source->pacer.events = 0;
    if (sampling->processes_paused) {
      sampling->processes_paused = sampler_set_enabled(&source->sampler, true) < 0;
      analysis_note_gap(sampling->analysis);
    }
  } else if (!sampling->processes_paused && source->pacer.events > allowed) {
    sampling->processes_paused = true;
    sampler_set_enabled(&source->sampler, false);
    drops_add(DROP_LOST_PROCESS_RECORDS, 1);
  }
}

void sampling_pace(struct sampling *sampling, double slowdown) {
  sampling->setting.slowdown = slowdown;
  for (size_t i = 0; i < sampling->source_count; i++) {
    struct source *source = &sampling->sources[i];
    if (!source_is_open(source))
      continue;
    if (source->kind == SOURCE_PROCESSES)
      pace_processes(sampling, source);
    uint64_t period = source_fit_period(source, &sampling->setting);
    if (period == source->sampler.attr.sample_period)
      continue;
    /* Samples that do not carry their period are read as having the current one. */
    sampling_drain(sampling, true);
    bool in_place = sampling->setting.target->kind != TARGET_PID;
    if (in_place && sampler_set_period(&source->sampler, period) == 0)
      continue;
    uint64_t identity;
    if (target_identify(sampling->setting.target, &identity, &sampling->why_missing) == 0) {
      sampler_close(&source->sampler);
      start_source(sampling, source);
    } else if (period > source->sampler.attr.sample_period) {
      sampler_close(&source->sampler); /* orphans are out of reach, and too costly as they are */
    }
  }
}

/* A sampler that takes turns on the PMU misses part of the CPU time, which the clock never does. */
void sampling_heed_cycles(struct sampling *sampling, struct cycle_news news) {
  uint64_t now_ns = clock_monotonic_ns(), identity;
  if (news.coverage < FULL_COVERAGE)
    sampling->pmu_crowded_until_ns = now_ns + CROWDING_MEMORY_NS;
  bool crowded = now_ns < sampling->pmu_crowded_until_ns;
  bool reopen = crowded != sampling->setting.pmu_crowded &&
                target_identify(sampling->setting.target, &identity, &sampling->why_missing) == 0;
  sampling->setting.pmu_crowded = crowded;
  for (size_t i = 0; i < sampling->source_count; i++) {
    struct source *source = &sampling->sources[i];
    if (source->kind != SOURCE_CPU)
      continue;
    if (reopen) {
      sampling_drain(sampling, false);
      sampler_close(&source->sampler);
    } else if (news.ghz > 0 && source->sampler.attr.type != PERF_TYPE_SOFTWARE) {
      source->stream.ns_per_count = 1 / news.ghz;
      if (fabs(source->ns_per_period_unit * news.ghz - 1) > CLOCK_DRIFT_MAX)
        source->ns_per_period_unit = 1 / news.ghz;
    }
  }
}

void sampling_note_hangup(struct sampling *sampling, int fd) {
  for (size_t i = 0; i < sampling->source_count; i++)
    sampler_note_hangup(&sampling->sources[i].sampler, fd);
}

/* An event that was asked for by name and cannot be had is a fault, whatever the hardware. */
static void add_stack_diagnosis(struct diagnosis *stacks, const struct diagnosis *event) {
  if (stacks->state == SIGNAL_OFF ||
      (stacks->state == SIGNAL_WORKING && event->state != SIGNAL_WORKING))
    *stacks = *event;
  if (stacks->state == SIGNAL_UNSUPPORTED)
    stacks->state = SIGNAL_BROKEN;
}

void sampling_describe(const struct sampling *sampling, struct health *health,
                       struct recording *recording) {
  health->signals[SIGNAL_STACKS] = health->signals[SIGNAL_MEMLOADS] = (struct diagnosis){0};
  health->frequency = NAN;
  for (size_t i = 0; i < sampling->source_count; i++) {
    const struct source *source = &sampling->sources[i];
    bool missing = sampling->target_missing && source->diagnosis.state != SIGNAL_UNSUPPORTED;
    const struct diagnosis *diagnosis = missing ? &sampling->why_missing : &source->diagnosis;
    if (source->kind == SOURCE_LOADS)
      health->signals[SIGNAL_MEMLOADS] = *diagnosis;
    else if (source->kind != SOURCE_PROCESSES)
      add_stack_diagnosis(&health->signals[SIGNAL_STACKS], diagnosis);
    if (!source_is_open(source))
      continue;
    uint64_t period = source->sampler.attr.sample_period;
    if (source->kind == SOURCE_CPU)
      health->frequency =
          round(10 * NS_PER_S / ((double)period * source->stream.ns_per_count)) / 10;
    if (source->kind == SOURCE_LOADS && recording) {
      recording->memload_threshold_cycles = sampling->setting.options->memloads.threshold_cycles;
      recording->memload_period = period;
    }
    /* Listed even without a sample, so that an idle interval reads as none, not as unknown. */
    uint32_t event;
    if (recording && source->kind != SOURCE_PROCESSES && source->stream.stack_event)
      profile_add_event(&recording->profile, source->stream.stack_event, source->stream.unit,
                        &event);
  }
}
