#include "output/reports/bolt_samples.h"

#include "base/log.h"
#include "output/reports/bolt_binary.h"
#include "output/reports/event_sums.h"
#include "output/reports/refusal.h"
#include "profile/self_time.h"
#include "profile/waiter.h"

#include <inttypes.h>
#include <stdio.h>

struct search {
  const struct profile *profile;
  const struct bolt_binary *binary;
  struct ranking_filter filter;
  struct intern amounts; /* by address */
  struct amount held;
  uint64_t without_address, in_python;
  /* Of the leaves in other builds or files, by the pair of texts in a struct other_file. */
  struct intern others;
};

struct other_file {
  uint32_t file, build_id;
};

struct ranked_file {
  struct other_file texts;
  uint64_t samples;
  bool is_namesake;
};

void bolt_samples_deinit(struct bolt_samples *samples) {
  free(samples->addresses);
  free(samples->amounts);
}

static void search_deinit(struct search *search) {
  intern_deinit(&search->amounts);
  intern_deinit(&search->others);
}

/* As perf names it, with any modifiers. */
static bool is_cycles(const struct profile_event *event) {
  return starts_with(event->name, "cycles") || starts_with(event->name, "cpu-cycles");
}

/* Unasked, only time will do: the busiest event may be page faults. */
static int choose_event(const struct report *report, uint32_t *ret) {
  const struct profile *profile = &report->recording->profile;
  if (report->options.event && profile_event_is_wait(&profile->events[report->event]))
    return problem_set(report->problem, -EINVAL,
                       "BOLT needs to know where code runs, and the event wait tells where it "
                       "sleeps");
  if (report->event >= 0 &&
      (report->options.event || strcmp(profile->events[report->event].name, "cpu") == 0)) {
    *ret = (uint32_t)report->event;
    return 0;
  }
  for (*ret = 0; *ret < profile->event_count; ++*ret)
    if (is_cycles(&profile->events[*ret]))
      return 0;
  struct refusal refusal = {.problem = report->problem};
  problem_set(report->problem, -ENOENT,
              "the recording has no samples of CPU time or cycles; --event can choose among those "
              "that it has:");
  for (size_t i = 0; i < profile->event_count; i++)
    refusal_list(&refusal, profile->events[i].name);
  return refusal_end(&refusal);
}

static int count_leaf(struct search *search, struct profile_stack leaf) {
  const struct profile *profile = search->profile;
  struct profile_frame frame = profile_frame_at(profile, leaf.frames[0]);
  amount_add(&search->held, (struct amount){leaf.samples, leaf.weight});
  if (profile_frame_is_python(profile, frame))
    search->in_python += leaf.samples;
  if (frame.kind != FRAME_USER || frame.file == PROFILE_NO_TEXT)
    return 0;
  if (strcmp(profile_text(profile, frame.build_id), search->binary->build_id) != 0) {
    struct other_file other = {frame.file, frame.build_id};
    return amount_count_under(&search->others, &other, sizeof other, &leaf);
  }
  if (frame.address)
    return amount_count_under(&search->amounts, &frame.address, sizeof frame.address, &leaf);
  search->without_address += leaf.samples;
  return 0;
}

static int namesakes_then_busiest(const void *left, const void *right) {
  const struct ranked_file *a = left, *b = right;
  if (a->is_namesake != b->is_namesake)
    return a->is_namesake ? -1 : 1;
  return (a->samples < b->samples) - (a->samples > b->samples);
}

static int refuse_build(const struct search *search, struct problem *problem) {
  const struct profile *profile = search->profile;
  const struct bolt_binary *binary = search->binary;
  size_t count = search->others.count;
  CLEANUP_FREE struct ranked_file *files = calloc(count + 1, sizeof *files);
  if (!files)
    return -ENOMEM;
  for (uint32_t id = 0; id < count; id++) {
    struct ranked_file *file = &files[id];
    file->texts = *(const struct other_file *)intern_key(&search->others, id, NULL);
    file->samples = ((const struct amount *)intern_value(&search->others, id))->samples;
    const char *name = basename(profile_text(profile, file->texts.file));
    file->is_namesake = strcmp(name, basename(binary->absolute_path)) == 0;
  }
  qsort(files, count, sizeof *files, namesakes_then_busiest);
  struct refusal refusal = {.problem = problem};
  problem_set(problem, -ENOENT,
              "no sample of the event %s is in %s, whose build-id is %s; the files with samples "
              "are:",
              profile->events[search->filter.event].name, binary->path, binary->build_id);
  for (size_t i = 0; i < count; i++) {
    const char *build_id = profile_text(profile, files[i].texts.build_id);
    char described[128];
    snprintf(described, sizeof described, "%.80s (%.12s)",
             basename(profile_text(profile, files[i].texts.file)),
             build_id[0] ? build_id : "no build-id");
    refusal_list(&refusal, described);
  }
  return refusal_end(&refusal);
}

static int check_findings(const struct search *search, struct problem *problem) {
  const struct bolt_binary *binary = search->binary;
  if (!search->amounts.count && !search->without_address)
    return refuse_build(search, problem);
  if (!search->amounts.count)
    return problem_set(problem, -ENODATA,
                       "the %" PRIu64 " samples in %s were stored without their addresses, which "
                       "BOLT needs; sample it again",
                       search->without_address, binary->path);
  if (search->without_address)
    log_message(LOG_LEVEL_WARNING, "left out %" PRIu64 " samples in %s that have no address",
                search->without_address, binary->path);
  if (binary->is_cpython && search->in_python)
    log_message(LOG_LEVEL_WARNING,
                "in %" PRIu64 " samples a Python function took the place of the interpreter's "
                "loop, so BOLT will take that for cold; sample with Runtimes false in <Stacks>",
                search->in_python);
  return 0;
}

static int compare_addresses(const void *left, const void *right) {
  const uint64_t *a = left, *b = right;
  return (*a > *b) - (*a < *b);
}

static int list_by_address(struct bolt_samples *samples, const struct intern *amounts) {
  samples->addresses = calloc(amounts->count + 1, sizeof *samples->addresses);
  samples->amounts = calloc(amounts->count + 1, sizeof *samples->amounts);
  if (!samples->addresses || !samples->amounts)
    return -ENOMEM;
  samples->count = amounts->count;
  for (uint32_t id = 0; id < samples->count; id++)
    samples->addresses[id] = *(const uint64_t *)intern_key(amounts, id, NULL);
  qsort(samples->addresses, samples->count, sizeof *samples->addresses, compare_addresses);
  for (size_t i = 0; i < samples->count; i++) {
    uint32_t id;
    if (intern_find(amounts, &samples->addresses[i], sizeof samples->addresses[i], &id))
      samples->amounts[i] = *(const struct amount *)intern_value(amounts, id);
  }
  return 0;
}

int bolt_samples_init(struct bolt_samples *samples, const struct report *report) {
  *samples = (struct bolt_samples){0};
  const struct profile *profile = &report->recording->profile;
  uint32_t event = 0;
  int error = choose_event(report, &event);
  if (error < 0)
    return error;
  __attribute__((cleanup(search_deinit))) struct search search = {
      .profile = profile,
      .binary = report->options.binary,
      .filter = report_filter(report, SIDE_NOW, event),
  };
  intern_init(&search.amounts, sizeof(struct amount), SIZE_MAX);
  intern_init(&search.others, sizeof(struct amount), SIZE_MAX);
  for (uint32_t id = 0; error == 0 && id < profile_leaf_count(profile); id++) {
    struct profile_stack leaf = profile_leaf_at(profile, id);
    if (labels_match(profile, &leaf.labels, &search.filter))
      error = count_leaf(&search, leaf);
  }
  if (error == 0)
    error = check_findings(&search, report->problem);
  samples->event = &profile->events[event];
  samples->whole = ranking_whole(profile, &search.filter, search.held);
  return error < 0 ? error : list_by_address(samples, &search.amounts);
}
