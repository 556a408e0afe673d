#include "output/snapshots/store.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "output/snapshots/listing.h"
#include "output/snapshots/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <zlib.h>

#define HOUR_S INT64_C(3600)
/* Last night's incident can still be read by the minute. */
#define MINUTES_KEPT_S (24 * HOUR_S)
#define FILES_MAX 10000
#define LOCK_TRIES 25
#define LOCK_PAUSE_US 20000
#define PARTIAL_NAME ".partial"

/* The directory, locked against another collectd that shares it. */
struct visit {
  struct store *store;
  int fd;
  struct listing listing;
};

static int make_directories(const char *path) {
  char parent[PATH_MAX];
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
    snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
    mkdir(parent, 0755);
  }
  return mkdir(path, 0700) < 0 && errno != EEXIST ? -errno : 0;
}

/* Whoever can read a directory can lock it, so unless it is private the wait is short. Without the
 * lock, one writer alone is still safe. */
static void lock_directory(int fd) {
  struct stat status;
  bool private = fstat(fd, &status) == 0 && !(status.st_mode & (S_IRGRP | S_IROTH));
  for (int tries = LOCK_TRIES; tries; tries--) {
    if (flock(fd, LOCK_EX | (private ? 0 : LOCK_NB)) == 0 || errno != EWOULDBLOCK)
      return;
    usleep(LOCK_PAUSE_US);
  }
}

/* The path is opened afresh each time, since the operator may remove or remount it. */
static int visit_begin(struct visit *visit) {
  const char *path = visit->store->path;
  int error = access(path, F_OK) < 0 ? make_directories(path) : 0;
  if (error < 0)
    return error;
  if ((visit->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
    return -errno;
  lock_directory(visit->fd);
  unlinkat(visit->fd, PARTIAL_NAME, 0);
  return listing_read(&visit->listing, visit->fd, NULL, NULL);
}

static void visit_end(struct visit *visit) {
  listing_deinit(&visit->listing);
  cleanup_close(&visit->fd);
}

static int publish(const struct visit *visit, struct snapshot_file *file,
                   const struct recording *recording) {
  char name[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(file, name);
  CLEANUP_CLOSE int fd =
      openat(visit->fd, PARTIAL_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  int error = fd < 0 ? -errno : snapshot_publish(visit->fd, fd, PARTIAL_NAME, name, recording);
  struct stat status;
  if (!error && fstat(fd, &status) == 0)
    file->disk_bytes = (uint64_t)LARGER(status.st_size, status.st_blocks * 512);
  return error;
}

static void remove_file(const struct visit *visit, const struct snapshot_file *file) {
  char name[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(file, name);
  unlinkat(visit->fd, name, 0);
}

static int restage(const struct visit *visit, struct snapshot_file file,
                   enum snapshot_stage stage) {
  char before[SNAPSHOT_NAME_SIZE], after[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(&file, before);
  file.stage = stage;
  snapshot_file_name(&file, after);
  return renameat(visit->fd, before, visit->fd, after) < 0 ? -errno : 0;
}

/* Removes retired files, then the oldest until the rest fit. The newest always stays. */
static void prune(struct visit *visit) {
  const struct listing *listing = &visit->listing;
  uint64_t kept_bytes = 0;
  size_t kept = 0;
  int64_t start_s = INT64_MAX, end_s = 0;
  bool full = false, synced = false;
  for (size_t i = listing->count; i--;) {
    const struct snapshot_file *file = &listing->files[i];
    if (!file->ours)
      continue;
    if (!file->retired) {
      kept_bytes += file->disk_bytes;
      full |= kept && (kept_bytes > visit->store->max_disk_bytes || kept == FILES_MAX);
    }
    if (!file->retired && !full) {
      kept++;
      start_s = SMALLER(start_s, file->start_s);
      end_s = LARGER(end_s, file->end_s);
      continue;
    }
    /* After a power cut, the parts must not be gone while the name of their hour is not there. */
    if (!synced)
      fsync(visit->fd);
    synced = true;
    remove_file(visit, file);
  }
  visit->store->hours_kept = end_s > start_s ? (double)(end_s - start_s) / HOUR_S : 0;
}

static bool awaits_merging(const struct snapshot_file *file) {
  return file->stage == STAGE_MINUTE && file->ours && !file->retired;
}

/* The index of the oldest minute that is due, or the count of files. Minutes are merged early
 * when they take half of the space, which would otherwise cost whole hours of history. */
static size_t find_due(const struct visit *visit, int64_t now_s) {
  const struct listing *listing = &visit->listing;
  uint64_t minute_bytes = 0;
  for (size_t i = 0; i < listing->count; i++)
    minute_bytes += awaits_merging(&listing->files[i]) ? listing->files[i].disk_bytes : 0;
  bool crowded =
      minute_bytes > visit->store->max_disk_bytes / 2 || listing->count > FILES_MAX * 9 / 10;
  size_t i = 0;
  for (; i < listing->count; i++) {
    int64_t hours_ago = now_s / HOUR_S - listing->files[i].start_s / HOUR_S;
    if (awaits_merging(&listing->files[i]) &&
        (crowded ? hours_ago != 0 : hours_ago > MINUTES_KEPT_S / HOUR_S))
      break;
  }
  return i;
}

/* Returns 1 when the file was added, and 0 when it was damaged and has been set aside.
 * -ENOSPC when `merged` lacks the room. */
static int merge_file(const struct visit *visit, const struct snapshot_file *file,
                      struct recording *merged) {
  char name[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(file, name);
  CLEANUP_CLOSE int fd = openat(visit->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0)
    return -errno;
  struct recording *part = NULL;
  struct problem problem;
  int error = recording_create(visit->store->recording_max_bytes, &part);
  if (!error)
    error = snapshot_decode(fd, part, &problem);
  if (!error && !recording_has_room(merged, part))
    error = -ENOSPC;
  if (!error)
    recording_merge(merged, part);
  recording_destroy(part);
  if (error != -EBADMSG)
    return error < 0 ? error : 1;
  log_message(LOG_LEVEL_WARNING, "%s/%s is left out of its hour: %s", visit->store->path, name,
              problem.text);
  return restage(visit, *file, STAGE_DAMAGED);
}

/* Merges the minutes of one hour from `first` on, as far as they fit, and widens `hour` to them.
 * Returns how many it took. */
static int gather_hour(const struct visit *visit, size_t first, struct recording *merged,
                       struct snapshot_file *hour) {
  const struct snapshot_file *files = visit->listing.files;
  int taken = 0;
  for (size_t i = first; i < visit->listing.count; i++) {
    const struct snapshot_file *file = &files[i];
    if (file->host != hour->host || file->stage == STAGE_DAMAGED)
      continue;
    if (!awaits_merging(file) || file->start_s / HOUR_S != files[first].start_s / HOUR_S)
      break;
    int added = visit->store->closing ? -ECANCELED : merge_file(visit, file, merged);
    if (added == -ECANCELED || added == -ENOMEM || added == -EMFILE || added == -ENFILE)
      return added;
    if (added < 0)
      break;
    if (!added && i == first)
      return -EAGAIN;
    taken += added;
    hour->last = file->last;
    hour->start_s = SMALLER(hour->start_s, file->start_s);
    hour->end_s = LARGER(hour->end_s, file->end_s);
  }
  return taken;
}

/* A file that is alone, or too large or too new to merge, becomes an hour's file as it is. */
static int merge_hour(const struct visit *visit, size_t first) {
  struct snapshot_file hour = visit->listing.files[first];
  hour.stage = STAGE_HOUR;
  struct recording *merged;
  int result = recording_create(visit->store->recording_max_bytes, &merged);
  if (result < 0)
    return result;
  result = gather_hour(visit, first, merged, &hour);
  if (result > 1)
    result = publish(visit, &hour, merged);
  else if (result >= 0)
    result = restage(visit, visit->listing.files[first], STAGE_HOUR);
  recording_destroy(merged);
  return result == -EAGAIN ? 0 : result;
}

/* One merge for each new snapshot keeps pace, and keeps a backlog from holding up the queue. */
static int merge_if_due(struct visit *visit, int64_t now_s) {
  struct store *store = visit->store;
  size_t first = find_due(visit, now_s);
  if (first == visit->listing.count || store->closing ||
      clock_monotonic_ns() < store->merge_after_ns)
    return 0;
  if (merge_hour(visit, first) < 0)
    store->merge_after_ns = clock_monotonic_ns() + HOUR_S * NS_PER_S;
  return listing_read(&visit->listing, visit->fd, NULL, NULL);
}

static int add_minute(struct visit *visit, const struct recording *recording) {
  struct listing *listing = &visit->listing;
  struct snapshot_file file = {
      .start_s = (int64_t)(recording->start_ns / NS_PER_S),
      .end_s = (int64_t)(recording->end_ns / NS_PER_S + (recording->end_ns % NS_PER_S != 0)),
      .host = (uint32_t)crc32(0, (const Bytef *)recording->host, (uInt)strlen(recording->host)),
      .ours = true,
  };
  for (size_t i = 0; i < listing->count; i++)
    file.last = LARGER(file.last, listing->files[i].last);
  file.first = ++file.last;
  int error = array_reserve(&listing->files, &listing->capacity, listing->count + 1, sizeof file);
  if (!error)
    error = publish(visit, &file, recording);
  if (!error)
    listing->files[listing->count++] = file;
  return error;
}

int store_prepare(struct store *store) {
  struct visit visit = {.store = store, .fd = -1};
  int error = visit_begin(&visit);
  if (!error && faccessat(visit.fd, ".", W_OK, AT_EACCESS) < 0)
    error = -errno;
  if (!error)
    prune(&visit);
  visit_end(&visit);
  return error;
}

int store_add(struct store *store, struct recording **recording) {
  struct visit visit = {.store = store, .fd = -1};
  int64_t now_s = (int64_t)((*recording)->start_ns / NS_PER_S);
  int error = visit_begin(&visit);
  if (!error)
    error = add_minute(&visit, *recording);
  if (!error) {
    recording_destroy(*recording);
    *recording = NULL;
    if (merge_if_due(&visit, now_s) == 0)
      prune(&visit);
  }
  visit_end(&visit);
  return error;
}
