/* A report as one pprof profile. */
#include "output/reports/formats.h"
#include "output/reports/inlining.h"
#include "output/reports/pprof_encoder.h"
#include "output/snapshots/vocabulary.h"

#include <errno.h>

struct pprof {
  const struct report *report;
  struct pprof_encoder encoder;
};

/* The recording, or the baseline, whose samples pprof subtracts. */
struct side {
  const struct profile *profile;
  struct ranking_filter filter;
  bool baseline;
  uint64_t *locations; /* by frame; 0 until written */
  uint64_t cut_location;
};

static void add_line(struct pprof *pprof, struct pprof_message *location, const char *function,
                     struct source_frame place) {
  pprof_add_line(&pprof->encoder, location, function, place.file, place.line);
}

static uint64_t write_marker(struct pprof *pprof, const char *name) {
  struct pprof_message location = {0};
  add_line(pprof, &location, name, (struct source_frame){0});
  return pprof_write_location(&pprof->encoder, &location, 0, 0);
}

/* Each line but the last is that of an inlined function. */
static void add_lines(struct pprof *pprof, struct pprof_message *location,
                      const struct profile *profile, uint32_t id) {
  const struct report_options *options = &pprof->report->options;
  struct source_chain chain = source_lines_chain(options->lines, profile, id);
  if (!chain.count || options->no_inline) {
    add_line(pprof, location, profile_text(profile, profile_frame_at(profile, id).function),
             source_lines_place(options->lines, profile, id));
    return;
  }
  for (size_t level = 0; level < chain.count; level++)
    add_line(pprof, location, inlining_function(profile, id, chain, level), chain.frames[level]);
}

static uint64_t frame_location(struct pprof *pprof, struct side *side, uint32_t id) {
  if (side->locations[id])
    return side->locations[id];
  const struct profile *profile = side->profile;
  struct profile_frame frame = profile_frame_at(profile, id);
  uint64_t mapping = pprof_mapping_id(&pprof->encoder, profile_text(profile, frame.file),
                                      profile_text(profile, frame.build_id));
  struct pprof_message location = {0};
  add_lines(pprof, &location, profile, id);
  side->locations[id] = pprof_write_location(&pprof->encoder, &location, mapping, frame.address);
  return side->locations[id];
}

static void write_sample(struct pprof *pprof, const struct side *side, const uint64_t *locations,
                         size_t depth, const struct profile_stack *stack) {
  struct pprof_message sample;
  pprof_begin_sample(&sample, locations, depth);
  pprof_add_value(&sample, side->baseline ? -stack->samples : stack->samples);
  pprof_add_value(&sample, side->baseline ? -stack->weight : stack->weight);
  pprof_add_label(&pprof->encoder, &sample, "process",
                  profile_text(side->profile, stack->labels.process));
  pprof_add_label(&pprof->encoder, &sample, "cgroup",
                  profile_text(side->profile, stack->labels.cgroup));
  pprof_add_label(&pprof->encoder, &sample, "thread",
                  profile_text(side->profile, stack->labels.thread));
  pprof_add_label(&pprof->encoder, &sample, "task",
                  profile_text(side->profile, stack->labels.task));
  pprof_add_label(&pprof->encoder, &sample, "pprof::base", side->baseline ? "true" : "");
  pprof_write_sample(&pprof->encoder, &sample);
}

static void write_stack(struct pprof *pprof, struct side *side, const struct profile_stack *stack) {
  uint64_t locations[PROFILE_DEPTH_MAX + 1];
  size_t depth = 0;
  for (; depth < stack->depth; depth++)
    locations[depth] = frame_location(pprof, side, stack->frames[depth]);
  if (stack->labels.cut && !side->cut_location)
    side->cut_location = write_marker(pprof, RANKING_CUT_FRAME);
  if (stack->labels.cut)
    locations[depth++] = side->cut_location;
  write_sample(pprof, side, locations, depth, stack);
}

/* pprof takes the first mapping for the program, and that is where a whole stack begins. */
static void write_main_mapping(struct pprof *pprof, struct side *side) {
  struct profile_stack heaviest = {0};
  for (uint32_t id = 0; id < side->profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(side->profile, id);
    if (labels_match(side->profile, &stack.labels, &side->filter) && !stack.labels.cut &&
        stack.weight > heaviest.weight)
      heaviest = stack;
  }
  if (heaviest.depth)
    frame_location(pprof, side, heaviest.frames[heaviest.depth - 1]);
}

static void write_stacks(struct pprof *pprof, struct side *side) {
  struct amount held = {0};
  write_main_mapping(pprof, side);
  for (uint32_t id = 0; id < side->profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(side->profile, id);
    if (!labels_match(side->profile, &stack.labels, &side->filter))
      continue;
    write_stack(pprof, side, &stack);
    amount_add(&held, (struct amount){stack.samples, stack.weight});
  }
  struct amount rest = amount_less(ranking_whole(side->profile, &side->filter, held), held);
  if (!rest.samples && !rest.weight)
    return;
  uint64_t other = write_marker(pprof, OTHER_FRAME);
  write_sample(pprof, side, &other, 1,
               &(struct profile_stack){.samples = rest.samples, .weight = rest.weight});
}

static void write_side(struct pprof *pprof, enum report_side which, int event) {
  const struct profile *profile = &report_recording(pprof->report, which)->profile;
  struct side side = {.profile = profile,
                      .filter = report_filter(pprof->report, which, (uint32_t)event),
                      .baseline = which == SIDE_BASELINE};
  side.locations = calloc(profile->frames.count + 1, sizeof *side.locations);
  if (side.locations && source_lines_look_up(pprof->report->options.lines, profile, 0, NULL) == 0)
    write_stacks(pprof, &side);
  else
    pprof->encoder.error = -ENOMEM;
  free(side.locations);
}

static void write_header(struct pprof *pprof, const struct profile_event *event) {
  const struct recording *recording = pprof->report->recording;
  const char *unit =
      event->unit == PROFILE_EVENTS ? "count" : vocabulary_word(&unit_words, event->unit);
  pprof_write_sample_type(&pprof->encoder, "samples", "count");
  pprof_write_sample_type(&pprof->encoder, event->name, unit);
  pprof_write_period(&pprof->encoder, event->name, unit, event->shortest_period);
  pprof_write_span(&pprof->encoder, recording->start_ns, recording->end_ns);
}

int pprof_write(const struct report *report) {
  static const struct profile_event nothing = {.name = "cpu", .unit = PROFILE_NANOSECONDS};
  const struct profile *profile = &report->recording->profile;
  struct pprof pprof = {.report = report};
  if (pprof_begin(&pprof.encoder, report->out, SNAPSHOT_TEXT_MAX) < 0)
    return -ENOMEM;
  write_header(&pprof, report->event < 0 ? &nothing : &profile->events[report->event]);
  if (report->event >= 0)
    write_side(&pprof, SIDE_NOW, report->event);
  if (report->event >= 0 && report->options.baseline)
    write_side(&pprof, SIDE_BASELINE, report_baseline_event(report, (uint32_t)report->event));
  return pprof_end(&pprof.encoder);
}
