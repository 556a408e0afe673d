#include "monitor/analysis.h"

#include "base/drops.h"
#include "kernel/cpus.h"
#include "latency/loads.h"
#include "monitor/cgroup_index.h"

#include <errno.h>
#include <math.h>

struct analysis {
  struct analysis_options options;
  struct recording *recording;
  struct tasks *tasks;
  struct cgroup_index cgroups;
  uint16_t socket_plus_one[CPUS_MAX]; /* 0 until looked up */
};

/* Where a sample belongs, besides the whole target; either may be NULL. */
struct owners {
  const char *cgroup, *task;
};

int analysis_create(const struct analysis_options *options, struct analysis **ret) {
  struct analysis *analysis = calloc(1, sizeof *analysis);
  if (!analysis)
    return -ENOMEM;
  analysis->options = *options;
  int error = recording_create(options->recording_max_bytes, &analysis->recording);
  if (error < 0) {
    analysis_destroy(analysis);
    return error;
  }
  *ret = analysis;
  return 0;
}

void analysis_destroy(struct analysis *analysis) {
  if (!analysis)
    return;
  recording_destroy(analysis->recording);
  cgroup_index_deinit(&analysis->cgroups);
  free(analysis);
}

void analysis_set_tasks(struct analysis *analysis, struct tasks *tasks) {
  analysis->tasks = tasks;
}

int analysis_set_cgroups(struct analysis *analysis, const struct cgroup_list *scopes) {
  return cgroup_index_set_scopes(&analysis->cgroups, scopes);
}

const struct cgroup_list *analysis_cgroups(const struct analysis *analysis) {
  return &analysis->cgroups.scopes;
}

struct recording *analysis_recording(struct analysis *analysis) {
  return analysis->recording;
}

int analysis_take(struct analysis *analysis, struct recording **ret) {
  struct recording *empty;
  int error = recording_create(analysis->options.recording_max_bytes, &empty);
  if (error < 0)
    return error;
  *ret = analysis->recording;
  analysis->recording = empty;
  return 0;
}

/* Negative when unknown. */
static int socket_of(struct analysis *analysis, uint32_t cpu) {
  if (cpu >= CPUS_MAX)
    return -1;
  if (!analysis->socket_plus_one[cpu]) {
    int socket = cpu_socket((int)cpu);
    analysis->socket_plus_one[cpu] = socket < 0 ? 0 : (uint16_t)(socket + 1);
  }
  return analysis->socket_plus_one[cpu] - 1;
}

static void count_latency(struct analysis *analysis, enum latency_kind kind, const char *name,
                          struct scope scope, uint64_t cycles, uint64_t period) {
  struct histogram *histogram = latencies_get(&analysis->recording->latencies, kind, name, scope);
  if (!histogram) {
    drops_add(DROP_LATENCY_SAMPLES, 1);
    return;
  }
  histogram_add(histogram, cycles, period);
  histogram->slow_samples += cycles > analysis->options.slow_cycles;
}

static void count_load_in(struct analysis *analysis, struct scope scope, const struct load *load,
                          uint64_t period) {
  const char *sources[] = {"all", load->source};
  size_t count = scope.kind == SCOPE_ALL || load_source_is_main(load->source) ? 2 : 1;
  for (size_t i = 0; i < count; i++) {
    count_latency(analysis, LATENCY_MEMLOAD, sources[i], scope, load->cycles, period);
    /* Left out for CPUs, where it would double the many histograms of a large host. */
    if (load->cache_cycles && scope.kind != SCOPE_CPU)
      count_latency(analysis, LATENCY_MEMLOAD_CACHE, sources[i], scope, load->cache_cycles, period);
  }
}

static void count_load(struct analysis *analysis, const struct sample *sample,
                       const struct load *load, struct owners owners) {
  uint64_t period = sample->period;
  count_load_in(analysis, (struct scope){0}, load, period);
  int socket = analysis->options.by_socket ? socket_of(analysis, sample->cpu) : -1;
  if (socket >= 0)
    count_load_in(analysis, (struct scope){SCOPE_SOCKET, socket, NULL}, load, period);
  if (analysis->options.by_cpu)
    count_load_in(analysis, (struct scope){SCOPE_CPU, (int)sample->cpu, NULL}, load, period);
  const struct cgroup_list *scopes = analysis_cgroups(analysis);
  for (size_t i = 0; owners.cgroup && i < scopes->count; i++)
    if (cgroup_contains(scopes->items[i].path, owners.cgroup))
      count_load_in(analysis, (struct scope){SCOPE_CGROUP, 0, scopes->items[i].path}, load, period);
  if (owners.task)
    count_latency(analysis, LATENCY_TASK_MEMLOAD, owners.task, (struct scope){0}, load->cycles,
                  period);
}

static void count_stack(struct analysis *analysis, const struct stream *stream,
                        const struct sample *sample, uint64_t load_cycles, struct owners owners) {
  uint64_t period = sample->period;
  if (stream->unit == PROFILE_NANOSECONDS)
    period = (uint64_t)llround((double)period * stream->ns_per_count);
  struct sample_tally tally = {
      .event = stream->stack_event,
      .unit = stream->unit,
      .weight = stream->unit == PROFILE_CYCLES ? period * load_cycles : period,
      .cgroup = owners.cgroup,
      .task = owners.task,
  };
  struct profile *profile = &analysis->recording->profile;
  uint32_t event;
  if (profile_add_event(profile, tally.event, tally.unit, &event) == 0)
    profile_note_period(profile, event, period);
  stacks_add(analysis->options.stacks, sample, &tally, profile);
}

static void add_sample(struct analysis *analysis, const struct stream *stream,
                       const struct record *record) {
  const struct sample *sample = &record->sample;
  struct load load = {0};
  analysis->recording->samples++;
  if ((stream->loads || stream->unit == PROFILE_CYCLES) && !load_decode(sample, &load)) {
    drops_add(DROP_WEIGHTLESS_LOADS, 1);
    return;
  }
  struct owners owners = {.cgroup = cgroup_index_find(&analysis->cgroups, sample->cgroup_id)};
  if (analysis->tasks)
    owners.task = tasks_running_at(analysis->tasks, sample->pid, sample->tid, record->time_ns);
  if (stream->loads)
    count_load(analysis, sample, &load, owners);
  if (stream->stack_event && analysis->options.stacks)
    count_stack(analysis, stream, sample, load.cycles, owners);
}

void analysis_begin_batch(struct analysis *analysis) {
  if (analysis->options.stacks)
    stacks_begin_batch(analysis->options.stacks);
}

void analysis_add(struct analysis *analysis, const struct stream *stream,
                  const struct record *record) {
  bool lost = record->kind == RECORD_LOST || record->kind == RECORD_LOST_SAMPLES;
  if (lost) {
    analysis->recording->lost += record->lost_count;
    drops_add(DROP_LOST_SAMPLES, record->lost_count);
  }
  if (record->kind == RECORD_SAMPLE)
    add_sample(analysis, stream, record);
  else if (record->kind == RECORD_THROTTLE)
    drops_add(DROP_THROTTLES, 1);
  else if (analysis->options.stacks)
    stacks_note(analysis->options.stacks, record);
}

void analysis_note_gap(struct analysis *analysis) {
  if (analysis->options.stacks)
    stacks_note_gap(analysis->options.stacks);
}
