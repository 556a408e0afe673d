#include "output/snapshots/reader.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "output/snapshots/listing.h"
#include "output/snapshots/snapshot.h"
#include "recording/coverage.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define ATTEMPTS_MAX 8
#define RENAMED_MAX 200000
/* Another host's clock may be this far ahead of ours. */
#define CLOCK_SKEW_MAX_NS (600 * NS_PER_S)

struct reading {
  const char *path;
  const struct snapshot_query *query;
  size_t max_bytes;
  int directory;
  struct listing listing;
  struct string_list renamed; /* or saved by hand: their times are inside them */
  struct recording *merged;   /* NULL until a snapshot is in the range */
  struct coverage coverage;
  size_t skipped, postdated;
};

static bool overlaps(const struct snapshot_query *query, uint64_t start_ns, uint64_t end_ns) {
  return (!query->since_ns || end_ns > query->since_ns) &&
         (!query->until_ns || start_ns < query->until_ns);
}

/* Only a range that starts in the past and runs up to now can be misled by such a date. */
static bool is_postdated(const struct snapshot_query *query, uint64_t end_ns) {
  return query->since_ns && query->since_ns <= query->now_ns && !query->until_ns &&
         end_ns > query->now_ns + CLOCK_SKEW_MAX_NS;
}

static bool is_wanted(const struct reading *reading, const struct snapshot_file *file) {
  return !file->retired && overlaps(reading->query, (uint64_t)file->start_s * NS_PER_S,
                                    (uint64_t)file->end_s * NS_PER_S);
}

/* `*into` is made for the first snapshot. */
static int add_snapshot(const struct snapshot *snapshot, const struct snapshot_query *query,
                        size_t max_bytes, struct recording **into, struct problem *problem) {
  int error = 0;
  if (!*into) {
    error = recording_create(max_bytes, into);
    if (!error)
      error = profile_reduce(&(*into)->profile, query->detail);
  }
  if (!error) {
    (*into)->profile.expander = query->expander;
    timeline_begin_part(query->timeline, &(*into)->profile);
    error = snapshot_add_to(snapshot, *into);
    timeline_end_part(query->timeline, &(*into)->profile, snapshot->summary,
                      snapshot->tables.events, snapshot->tables.event_count);
  }
  return error < 0 ? problem_set(problem, error, "%s", strerror(-error)) : 0;
}

int snapshot_read(int fd, const struct snapshot_query *query, size_t max_bytes,
                  struct recording **ret, struct problem *problem) {
  __attribute__((cleanup(snapshot_deinit))) struct snapshot snapshot;
  int error = snapshot_load(&snapshot, fd, max_bytes, problem);
  if (error < 0)
    return error;
  if (!overlaps(query, snapshot.summary->start_ns, snapshot.summary->end_ns))
    return problem_set(problem, -ERANGE, "the snapshot lies outside that range of time");
  struct recording *recording = NULL;
  error = add_snapshot(&snapshot, query, max_bytes, &recording, problem);
  if (error < 0)
    recording_destroy(recording);
  else
    *ret = recording;
  return error;
}

static int take(struct reading *reading, int fd, struct problem *problem) {
  __attribute__((cleanup(snapshot_deinit))) struct snapshot snapshot;
  int error = snapshot_load(&snapshot, fd, reading->max_bytes, problem);
  if (error < 0)
    return error;
  const struct recording *summary = snapshot.summary;
  if (!overlaps(reading->query, summary->start_ns, summary->end_ns))
    return 0;
  if (is_postdated(reading->query, summary->end_ns)) {
    reading->postdated++;
    return 0;
  }
  if (coverage_add(&reading->coverage, summary) < 0)
    return -ENOMEM;
  return add_snapshot(&snapshot, reading->query, reading->max_bytes, &reading->merged, problem);
}

/* Passes on only what concerns the whole reading: -ENOMEM, and -ENOENT for a file that is gone. */
static int take_or_skip(struct reading *reading, const char *name) {
  struct problem problem;
  CLEANUP_CLOSE int fd = openat(reading->directory, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  int error =
      fd < 0 ? problem_set(&problem, -errno, "%s", strerror(errno)) : take(reading, fd, &problem);
  if (!error || error == -ENOMEM || error == -ENOENT)
    return error;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", reading->path, name);
  reading->skipped++;
  if (reading->query->skipped)
    reading->query->skipped(path, problem.text, reading->query->context);
  return 0;
}

static int note_renamed(const char *name, void *context) {
  struct string_list *renamed = context;
  return renamed->count == RENAMED_MAX ? -E2BIG : string_list_add(renamed, name);
}

static bool same_files(const struct listing *a, const struct listing *b) {
  bool same = a->count == b->count;
  for (size_t i = 0; same && i < a->count; i++)
    same = a->files[i].last == b->files[i].last && a->files[i].stage == b->files[i].stage;
  return same;
}

/* A pass over a directory during a merge can miss both the new file and its parts. */
static int list_steadily(struct reading *reading) {
  struct listing again = {0};
  int error = 0;
  for (int attempt = 0; attempt < ATTEMPTS_MAX && !error; attempt++) {
    string_list_deinit(&reading->renamed);
    error = listing_read(&reading->listing, reading->directory, note_renamed, &reading->renamed);
    if (!error)
      error = listing_read(&again, reading->directory, NULL, NULL);
    if (same_files(&reading->listing, &again))
      break;
  }
  listing_deinit(&again);
  return error;
}

/* -ESTALE when the file has gone into an hour's file; 0 when it was merely too old to keep. */
static int explain_absence(const struct reading *reading, const struct snapshot_file *file) {
  struct listing now = {0};
  int error = listing_read(&now, reading->directory, NULL, NULL);
  for (size_t i = 0; !error && i < now.count; i++)
    if (snapshot_file_holds(&now.files[i], file))
      error = -ESTALE;
  listing_deinit(&now);
  return error;
}

static void show_progress(const struct reading *reading, size_t done, size_t total) {
  if (reading->query->progress)
    reading->query->progress(done, total, reading->query->context);
}

/* Newest first, so that it is the oldest stacks that the cap folds. */
static int take_listed(struct reading *reading) {
  size_t done = 0, total = reading->renamed.count;
  for (size_t i = 0; i < reading->listing.count; i++)
    if (is_wanted(reading, &reading->listing.files[i]))
      total++;
  int error = 0;
  for (size_t i = reading->listing.count; i-- && !error;) {
    const struct snapshot_file *file = &reading->listing.files[i];
    if (!is_wanted(reading, file))
      continue;
    char name[SNAPSHOT_NAME_SIZE];
    snapshot_file_name(file, name);
    error = take_or_skip(reading, name);
    if (error == -ENOENT)
      error = explain_absence(reading, file);
    show_progress(reading, ++done, total);
  }
  for (size_t i = 0; i < reading->renamed.count && !error; i++) {
    error = take_or_skip(reading, reading->renamed.items[i]) == -ENOMEM ? -ENOMEM : 0;
    show_progress(reading, ++done, total);
  }
  return error;
}

static int explain_nothing(const struct reading *reading, struct problem *problem) {
  const struct listing *listing = &reading->listing;
  if (reading->skipped)
    return problem_set(problem, -ENODATA, "%s: none of its snapshots could be read", reading->path);
  if (!listing->count && !reading->renamed.count)
    return problem_set(problem, -ENODATA,
                       "%s: no snapshots yet; the plugin writes one a minute, and on a flush",
                       reading->path);
  return problem_set(problem, -ENODATA, "%s: no snapshot is in that time range", reading->path);
}

static const char *explain_failure(int error) {
  if (error == -ESTALE)
    return "its snapshots are being merged; try again";
  return error == -E2BIG ? "it holds too many snapshots" : strerror(-error);
}

static int read_directory(struct reading *reading, struct problem *problem) {
  int error = -ESTALE;
  for (int attempt = 0; attempt < ATTEMPTS_MAX && error == -ESTALE; attempt++) {
    recording_destroy(reading->merged);
    reading->merged = NULL;
    reading->postdated = 0;
    timeline_clear(reading->query->timeline);
    coverage_deinit(&reading->coverage);
    error = list_steadily(reading);
    if (!error)
      error = take_listed(reading);
  }
  if (error < 0)
    return problem_set(problem, error, "%s: %s", reading->path, explain_failure(error));
  if (reading->postdated)
    log_message(LOG_LEVEL_WARNING,
                "%s: snapshots dated in the future are left out (%zu); --until takes them in",
                reading->path, reading->postdated);
  if (!reading->merged)
    return explain_nothing(reading, problem);
  coverage_apply(&reading->coverage, reading->merged);
  return 0;
}

int snapshots_read(const char *path, const struct snapshot_query *query, size_t max_bytes,
                   struct recording **ret, struct problem *problem) {
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0)
    return problem_set(problem, -errno, "%s: %s", path, strerror(errno));
  struct reading reading = {.path = path, .query = query, .max_bytes = max_bytes, .directory = fd};
  int error = read_directory(&reading, problem);
  listing_deinit(&reading.listing);
  string_list_deinit(&reading.renamed);
  coverage_deinit(&reading.coverage);
  if (error < 0)
    recording_destroy(reading.merged);
  else
    *ret = reading.merged;
  return error;
}
