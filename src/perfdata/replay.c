#include "perfdata/replay.h"

#include "base/log.h"
#include "latency/loads.h"
#include "samples/build_id.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

/* Where an MMAP2 record keeps its inode's generation. */
#define MMAP2_GENERATION_AT 56

void replay_init(struct replay *replay, const struct perfdata_options *options,
                 struct capture *capture, uint64_t captured_ns) {
  *replay = (struct replay){.options = options, .capture = capture};
  local_ids_init(&replay->local_ids, captured_ns);
  readings_init(&replay->readings);
}

void replay_deinit(struct replay *replay) {
  analysis_destroy(replay->analysis);
  stacks_destroy(replay->stacks, 0);
  readings_deinit(&replay->readings);
  perf_maps_deinit(&replay->perf_maps);
  local_ids_deinit(&replay->local_ids);
}

static int begin(struct replay *replay, struct problem *problem) {
  const struct perfdata_options *options = replay->options;
  if ((options->since_ns || options->until_ns) && !replay->capture->has_wall_clock)
    return problem_set(problem, -ENOTSUP,
                       "the capture does not know the time of day, so no range can be taken from "
                       "it; perf record --clockid monotonic makes one that does");
  replay->local = capture_is_from_this_kernel(replay->capture);
  replay->foreign_architecture = capture_is_of_other_architecture(replay->capture);
  perf_maps_init(&replay->perf_maps, replay->local, replay->local_ids.captured_ns);
  struct stacks_options stacks = {
      .max_bytes = options->stacks_max_bytes,
      .recorded = true,
      .may_read_jit_listing = perf_maps_admit,
      .context = &replay->perf_maps,
      .foreign_architecture = replay->foreign_architecture,
  };
  int error = stacks_create(&stacks, &replay->stacks);
  if (error < 0)
    return error;
  struct analysis_options analysis = {
      .stacks = replay->stacks,
      .recording_max_bytes = options->recording_max_bytes,
      .slow_cycles = options->slow_cycles,
      .recorded = true,
  };
  error = analysis_create(&analysis, &replay->analysis);
  if (error < 0)
    return error;
  struct profile *profile = &analysis_recording(replay->analysis)->profile;
  profile->expander = options->expander;
  profile->observer = options->observer;
  return profile_reduce(profile, options->detail);
}

static bool in_range(const struct replay *replay, uint64_t time_ns) {
  uint64_t wall_ns = time_ns + replay->capture->wall_offset_ns;
  const struct perfdata_options *options = replay->options;
  return wall_ns >= options->since_ns && (!options->until_ns || wall_ns <= options->until_ns);
}

static void count_sample(struct replay *replay, struct capture_event *event,
                         const struct record *record) {
  if (!in_range(replay, record->time_ns))
    return;
  if (!replay->samples++ || record->time_ns < replay->first_ns)
    replay->first_ns = record->time_ns;
  replay->last_ns = LARGER(replay->last_ns, record->time_ns);
  const struct stream *stream = events_stream(&replay->capture->events, event);
  analysis_add(replay->analysis, stream, record);
  const struct stream *load = events_incidental_load(event, &record->sample);
  if (load)
    analysis_add(replay->analysis, load, record);
  if (stream->loads) {
    struct recording *recording = analysis_recording(replay->analysis);
    recording->memload_threshold_cycles = (uint16_t)event->attr.config1;
    recording->memload_period = record->sample.period;
    replay->weightless_loads += !load_decode(&record->sample, &(struct load){0});
  }
}

/* Each member of the group that has counted something gets a sample of its own, as in perf. */
static void count_members(struct replay *replay, struct capture_event *sampled,
                          const struct record *record) {
  struct capture_events *events = &replay->capture->events;
  bool counted = false;
  for (size_t i = 0; i < record->sample.value_count; i++) {
    struct reading reading;
    struct capture_event *member = NULL;
    if (readings_take(&replay->readings, &sampled->attr, &record->sample, i, &reading) == 0)
      member = events_find(events, reading.id);
    /* A count of loads has no latency, and would spoil the histograms. */
    if (!member || (member != sampled && events_stream(events, member)->loads)) {
      replay->unplaced_values++;
      continue;
    }
    struct record own = *record;
    own.sample.period = reading.increase;
    if (member != sampled)
      own.sample.latency = own.sample.data_source = 0;
    counted |= member == sampled;
    if (reading.increase)
      count_sample(replay, member, &own);
  }
  if (!counted)
    count_sample(replay, sampled, record);
}

static void add_sample(struct replay *replay, struct capture_event *event, struct record *record) {
  struct sample *sample = &record->sample;
  if (lbr_holds_call_stack(&event->attr))
    lbr_replace_chain(sample, replay->lbr_chain);
  else if (sample->branch_count)
    replay->branch_stacks++;
  if (sample->stack_size && replay->foreign_architecture)
    replay->foreign_stacks++;
  count_members(replay, event, record);
}

static void add_mapping(struct replay *replay, const uint8_t *bytes, struct record *record) {
  struct mapping_record *mapping = &record->mapping;
  build_ids_fill(&replay->capture->build_ids, mapping);
  perf_maps_note_mapping(&replay->perf_maps, mapping);
  if (replay->local && mapping->executable && !mapping->file.build_id_size) {
    uint64_t generation = 0;
    if (mapping->file.inode)
      memcpy(&generation, bytes + MMAP2_GENERATION_AT, sizeof generation);
    local_ids_fill(&replay->local_ids, stacks_symbolizer(replay->stacks), generation, mapping);
  }
  const struct known_build *known = &replay->options->known_build;
  if (!mapping->kernel && build_ids_agree(&mapping->file, &known->identity))
    mapping->path = known->path;
  analysis_add(replay->analysis, NULL, record);
}

static void add_loss(struct replay *replay, const struct record *record) {
  /* perf 6.1 and later end with each event's total, which repeats what the rings reported. */
  if (record->kind == RECORD_LOST_SAMPLES && !record->time_ns) {
    replay->summed_lost += record->lost_count;
    return;
  }
  if (record->kind == RECORD_LOST)
    replay->ring_lost += record->lost_count;
  if (in_range(replay, record->time_ns))
    analysis_add(replay->analysis, NULL, record);
}

int replay_add(struct replay *replay, struct capture_event *event, const uint8_t *bytes,
               size_t size, struct problem *problem) {
  int error = replay->analysis ? 0 : begin(replay, problem);
  if (error < 0)
    return error;
  struct record record;
  if (record_decode(&event->attr, bytes, size, &record) < 0)
    replay->malformed++;
  else if (record.kind == RECORD_SAMPLE)
    add_sample(replay, event, &record);
  else if (record.kind == RECORD_MAPPING)
    add_mapping(replay, bytes, &record);
  else if (record.kind == RECORD_LOST || record.kind == RECORD_LOST_SAMPLES)
    add_loss(replay, &record);
  else
    analysis_add(replay->analysis, NULL, &record);
  return 0;
}

int replay_finish(struct replay *replay, struct recording **ret, struct problem *problem) {
  int error = replay->analysis ? 0 : begin(replay, problem);
  if (error < 0)
    return error;
  bool whole = !replay->options->since_ns && !replay->options->until_ns;
  if (!whole && !replay->samples)
    return problem_set(problem, -ERANGE, "the capture has no sample in that range of time");
  struct recording *recording = analysis_recording(replay->analysis);
  stacks_finish(replay->stacks, &recording->profile, 0);
  error = analysis_take(replay->analysis, &recording);
  if (error < 0)
    return error;
  /* The analysis counted each incidental load twice. */
  recording->samples = replay->samples;
  if (whole && replay->summed_lost > replay->ring_lost)
    recording->lost += replay->summed_lost - replay->ring_lost;
  bool dated = replay->capture->has_wall_clock && replay->first_ns;
  recording->start_ns = dated ? replay->first_ns + replay->capture->wall_offset_ns : 0;
  recording->end_ns = dated ? replay->last_ns + replay->capture->wall_offset_ns : 0;
  snprintf(recording->host, sizeof recording->host, "%s", replay->capture->host);
  *ret = recording;
  return 0;
}

static void warn_left_out(uint64_t count, const char *what) {
  if (count)
    log_message(LOG_LEVEL_WARNING, "left out %" PRIu64 " %s", count, what);
}

void replay_warn_of_omissions(const struct replay *replay) {
  perf_maps_warn_of_omissions(&replay->perf_maps);
  warn_left_out(replay->unplaced_values,
                "counter values of :S events, which have no id or no latency");
  warn_left_out(replay->weightless_loads, "loads that have no latency");
  warn_left_out(replay->branch_stacks, "branch stacks; only those of --call-graph lbr are read");
  warn_left_out(
      replay->foreign_stacks,
      "copies of stacks, which can be unwound only on the architecture that they are from");
}
