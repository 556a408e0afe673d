#include "monitor/analysis.h"

#include "base/drops.h"
#include "kernel/cpus.h"
#include "latency/loads.h"
#include "monitor/cgroup_index.h"
#include "profile/waiter.h"
#include "samples/thread_names.h"

#include <errno.h>
#include <math.h>

/* A thread that is renamed outside of our CPUs or our cgroup sends no record. */
#define THREAD_NAMES_KEPT_NS (600 * NS_PER_S)

struct analysis {
  struct analysis_options options;
  struct recording *recording;
  struct tasks *tasks;
  struct cgroup_index cgroups;
  struct thread_names threads;
  uint64_t threads_cleared_ns;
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
  cgroup_index_init(&analysis->cgroups);
  thread_names_init(&analysis->threads, options->recorded);
  analysis->threads_cleared_ns = clock_monotonic_ns();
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
  thread_names_clear(&analysis->threads);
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

static void reread_thread_names(struct analysis *analysis) {
  if (analysis->options.recorded)
    return;
  thread_names_clear(&analysis->threads);
  analysis->threads_cleared_ns = clock_monotonic_ns();
}

int analysis_take(struct analysis *analysis, struct recording **ret) {
  struct recording *empty;
  int error = recording_create(analysis->options.recording_max_bytes, &empty);
  if (error < 0)
    return error;
  *ret = analysis->recording;
  analysis->recording = empty;
  if (clock_monotonic_ns() - analysis->threads_cleared_ns > THREAD_NAMES_KEPT_NS)
    reread_thread_names(analysis);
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
                          struct scope scope, const struct load *load, uint64_t period) {
  uint64_t cycles = kind == LATENCY_MEMLOAD_CACHE ? load->cache_cycles : load->cycles;
  struct histogram *histogram = latencies_get(&analysis->recording->latencies, kind, name, scope);
  if (!histogram) {
    drops_add(DROP_LATENCY_SAMPLES, 1);
    return;
  }
  histogram_add(histogram, cycles, period);
  histogram->slow_samples += cycles > analysis->options.slow_cycles;
  histogram->stlb_miss_samples += load->missed_stlb;
  histogram->locked_samples += load->locked;
}

static void count_load_in(struct analysis *analysis, struct scope scope, const struct load *load,
                          uint64_t period) {
  const char *sources[] = {"all", load->source};
  size_t count = scope.kind == SCOPE_ALL || load_source_is_main(load->source) ? 2 : 1;
  for (size_t i = 0; i < count; i++) {
    count_latency(analysis, LATENCY_MEMLOAD, sources[i], scope, load, period);
    /* Left out for CPUs, where it would double the many histograms of a large host. */
    if (load->cache_cycles && scope.kind != SCOPE_CPU)
      count_latency(analysis, LATENCY_MEMLOAD_CACHE, sources[i], scope, load, period);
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
    count_latency(analysis, LATENCY_TASK_MEMLOAD, owners.task, (struct scope){0}, load, period);
}

/* Fills in the labels that say when and whose it is, and notes its event's period. */
static void prepare_stack(struct analysis *analysis, const struct record *record, uint64_t period,
                          struct owners owners, struct sample_labels *labels) {
  labels->time_ns = record->time_ns;
  labels->cgroup = owners.cgroup;
  labels->task = owners.task;
  labels->thread = thread_names_find(&analysis->threads, record->sample.pid, record->sample.tid);
  struct profile *profile = &analysis->recording->profile;
  uint32_t event;
  if (profile_add_event(profile, labels->event, labels->unit, &event) == 0)
    profile_note_period(profile, event, period);
}

static void count_stack(struct analysis *analysis, const struct stream *stream,
                        const struct record *record, uint64_t load_cycles, struct owners owners) {
  uint64_t period = record->sample.period;
  if (stream->unit == PROFILE_NANOSECONDS)
    period = (uint64_t)llround((double)period * stream->ns_per_count);
  struct sample_labels labels = {
      .event = stream->stack_event,
      .unit = stream->unit,
      .weight = stream->unit == PROFILE_CYCLES ? period * load_cycles : period,
  };
  prepare_stack(analysis, record, period, owners, &labels);
  stacks_add(analysis->options.stacks, &record->sample, &labels, &analysis->recording->profile);
}

static struct owners find_owners(struct analysis *analysis, const struct record *record) {
  const struct sample *sample = &record->sample;
  struct owners owners = {0};
  if (!analysis->options.recorded)
    owners.cgroup = cgroup_index_find(&analysis->cgroups, sample->cgroup_id);
  if (analysis->tasks)
    owners.task = tasks_running_at(analysis->tasks, sample->pid, sample->tid, record->time_ns);
  return owners;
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
  struct owners owners = find_owners(analysis, record);
  if (stream->loads)
    count_load(analysis, sample, &load, owners);
  if (stream->stack_event && analysis->options.stacks)
    count_stack(analysis, stream, record, load.cycles, owners);
}

void analysis_add_wait(struct analysis *analysis, const struct wait_sample *wait,
                       struct copier *copier) {
  struct record record = wait_sample_record(wait);
  const struct look *look = &wait->look;
  const char *innermost[] = {look->kernel_function, wait_reason_frame(look->reason), NULL};
  struct sample_labels labels = {
      .event = PROFILE_WAIT_EVENT,
      .unit = PROFILE_NANOSECONDS,
      .weight = wait->waited_ns,
      .innermost = look->kernel_function[0] ? innermost : innermost + 1,
      .outermost = look->torn ? SHORT_WAIT_FRAME : NULL,
      .keep_as = wait_sample_key(wait),
  };
  analysis->recording->samples++;
  prepare_stack(analysis, &record, wait->waited_ns, find_owners(analysis, &record), &labels);
  struct stacks *stacks = analysis->options.stacks;
  struct profile *profile = &analysis->recording->profile;
  /* A sleep that was seen before is not unwound again, so nobody would take its Python frames. */
  if (labels.keep_as && stacks_add_weight(stacks, &labels, profile) >= 0)
    return;
  if (copier && look->python_chain)
    copier_deliver(copier, &record, look->python_chain);
  stacks_add(stacks, &record.sample, &labels, profile);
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
  thread_names_note(&analysis->threads, record);
  if (record->kind == RECORD_SAMPLE)
    add_sample(analysis, stream, record);
  else if (record->kind == RECORD_THROTTLE)
    drops_add(DROP_THROTTLES, 1);
  else if (analysis->options.stacks)
    stacks_note(analysis->options.stacks, record);
}

void analysis_note_gap(struct analysis *analysis) {
  reread_thread_names(analysis);
  if (analysis->options.stacks)
    stacks_note_gap(analysis->options.stacks);
}
