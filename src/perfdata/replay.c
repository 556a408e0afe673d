#include "perfdata/replay.h"

#include <errno.h>
#include <stdio.h>

/* Where an MMAP2 record keeps its inode's generation. */
#define MMAP2_GENERATION_AT 56

void replay_init(struct replay *replay, const struct perfdata_options *options,
                 struct capture *capture, uint64_t captured_ns) {
  *replay = (struct replay){.options = options, .capture = capture};
  local_ids_init(&replay->local_ids, captured_ns);
}

void replay_deinit(struct replay *replay) {
  analysis_destroy(replay->analysis);
  stacks_destroy(replay->stacks);
  local_ids_deinit(&replay->local_ids);
}

static int begin(struct replay *replay, struct problem *problem) {
  const struct perfdata_options *options = replay->options;
  if ((options->since_ns || options->until_ns) && !replay->capture->has_wall_clock)
    return problem_set(problem, -ENOTSUP,
                       "the capture does not know the time of day, so no range can be taken from "
                       "it; perf record --clockid monotonic makes one that does");
  replay->local = capture_is_from_this_kernel(replay->capture);
  struct stacks_options stacks = {
      .max_bytes = options->stacks_max_bytes,
      .recorded = true,
      .foreign_architecture = capture_is_of_other_architecture(replay->capture),
  };
  int error = stacks_create(&stacks, &replay->stacks);
  if (error < 0)
    return error;
  struct analysis_options analysis = {
      .stacks = replay->stacks,
      .recording_max_bytes = options->recording_max_bytes,
      .slow_cycles = options->slow_cycles,
  };
  error = analysis_create(&analysis, &replay->analysis);
  if (error == 0)
    analysis_recording(replay->analysis)->profile.detail = options->detail;
  return error;
}

static bool in_range(const struct replay *replay, uint64_t time_ns) {
  uint64_t wall_ns = time_ns + replay->capture->wall_offset_ns;
  const struct perfdata_options *options = replay->options;
  return wall_ns >= options->since_ns && (!options->until_ns || wall_ns <= options->until_ns);
}

static void add_sample(struct replay *replay, struct capture_event *event,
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
  }
}

static void add_mapping(struct replay *replay, const uint8_t *bytes, struct record *record) {
  struct mapping_record *mapping = &record->mapping;
  build_ids_fill(&replay->capture->build_ids, mapping);
  if (replay->local && mapping->executable && !mapping->file.build_id_size) {
    uint64_t generation = 0;
    if (mapping->file.inode)
      memcpy(&generation, bytes + MMAP2_GENERATION_AT, sizeof generation);
    local_ids_fill(&replay->local_ids, generation, mapping);
  }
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
  stacks_service(replay->stacks, &recording->profile, true);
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
