#include "output/snapshots/reader.h"

#include "base/array.h"
#include "base/clock.h"
#include "output/snapshots/listing.h"
#include "output/snapshots/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define ATTEMPTS_MAX 8
#define STRANGERS_MAX 200000

struct reading {
  const char *path;
  const struct snapshot_query *query;
  size_t max_bytes;
  int directory;
  struct listing listing;
  struct string_list strangers; /* renamed or saved by hand: their times are inside them */
  struct recording *merged;     /* NULL until a snapshot is in the range */
  size_t skipped;
};

static bool overlaps(const struct snapshot_query *query, uint64_t start_ns, uint64_t end_ns) {
  return (!query->since_ns || end_ns > query->since_ns) &&
         (!query->until_ns || start_ns < query->until_ns);
}

static bool is_wanted(const struct reading *reading, const struct snapshot_file *file) {
  return !file->retired && overlaps(reading->query, (uint64_t)file->start_s * NS_PER_S,
                                    (uint64_t)file->end_s * NS_PER_S);
}

int snapshot_read(int fd, const struct snapshot_query *query, size_t max_bytes,
                  struct recording **ret, struct problem *problem) {
  struct recording *recording;
  if (recording_create(max_bytes, &recording) < 0)
    return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  int error = snapshot_decode(fd, recording, problem);
  if (!error && !overlaps(query, recording->start_ns, recording->end_ns))
    error = problem_set(problem, -ERANGE, "the snapshot lies outside that range of time");
  if (error < 0)
    recording_destroy(recording);
  else
    *ret = recording;
  return error;
}

/* A file counts whole or not at all, so it is read apart and then merged. */
static int take(struct reading *reading, int fd, struct problem *problem) {
  struct recording *recording = NULL;
  int error = snapshot_read(fd, reading->query, reading->max_bytes, &recording, problem);
  if (error < 0)
    return error == -ERANGE ? 0 : error;
  if (!reading->merged) {
    reading->merged = recording;
    return 0;
  }
  recording_merge(reading->merged, recording);
  recording_destroy(recording);
  return 0;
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

static int note_stranger(const char *name, void *context) {
  struct string_list *strangers = context;
  return strangers->count == STRANGERS_MAX ? -E2BIG : string_list_add(strangers, name);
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
    string_list_deinit(&reading->strangers);
    error = listing_read(&reading->listing, reading->directory, note_stranger, &reading->strangers);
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
  size_t done = 0, total = reading->strangers.count;
  for (size_t i = 0; i < reading->listing.count; i++)
    total += is_wanted(reading, &reading->listing.files[i]);
  int error = 0;
  for (size_t i = reading->listing.count; i-- && !error;) {
    const struct snapshot_file *file = &reading->listing.files[i];
    if (!is_wanted(reading, file))
      continue;
    char name[SNAPSHOT_NAME_SIZE];
    snapshot_file_name(file, name);
    if ((error = take_or_skip(reading, name)) == -ENOENT)
      error = explain_absence(reading, file);
    show_progress(reading, ++done, total);
  }
  for (size_t i = 0; i < reading->strangers.count && !error; i++) {
    error = take_or_skip(reading, reading->strangers.items[i]) == -ENOMEM ? -ENOMEM : 0;
    show_progress(reading, ++done, total);
  }
  return error;
}

static int explain_nothing(const struct reading *reading, struct problem *problem) {
  const struct listing *listing = &reading->listing;
  if (reading->skipped)
    return problem_set(problem, -ENODATA, "%s: none of its snapshots could be read", reading->path);
  if (!listing->count && !reading->strangers.count)
    return problem_set(problem, -ENODATA,
                       "%s: no snapshots yet; the plugin writes one a minute, and on a flush",
                       reading->path);
  return problem_set(problem, -ENODATA, "%s: no snapshot is in that time range", reading->path);
}

static int read_directory(struct reading *reading, struct problem *problem) {
  int error = -ESTALE;
  for (int attempt = 0; attempt < ATTEMPTS_MAX && error == -ESTALE; attempt++) {
    recording_destroy(reading->merged);
    reading->merged = NULL;
    if (!(error = list_steadily(reading)))
      error = take_listed(reading);
  }
  if (error < 0)
    return problem_set(problem, error, "%s: %s", reading->path,
                       error == -ESTALE  ? "its snapshots are being merged; try again"
                       : error == -E2BIG ? "it holds too many snapshots"
                                         : strerror(-error));
  return reading->merged ? 0 : explain_nothing(reading, problem);
}

int snapshots_read(const char *path, const struct snapshot_query *query, size_t max_bytes,
                   struct recording **ret, struct problem *problem) {
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0)
    return problem_set(problem, -errno, "%s: %s", path, strerror(errno));
  struct reading reading = {.path = path, .query = query, .max_bytes = max_bytes, .directory = fd};
  int error = read_directory(&reading, problem);
  listing_deinit(&reading.listing);
  string_list_deinit(&reading.strangers);
  if (error < 0)
    recording_destroy(reading.merged);
  else
    *ret = reading.merged;
  return error;
}
