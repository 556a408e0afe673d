#include "output/snapshots/store.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "output/snapshots/listing.h"
#include "output/snapshots/snapshot.h"
#include "recording/coverage.h"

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
/* Catches up with what someone changed while we had the directory open. */
#define LISTING_USES_MAX 60
#define PARTIAL_NAME ".partial"

/* The directory, locked against another collectd that shares it. */
struct open_dir {
  struct store *store;
  int fd;
  struct listing *listing; /* the store's */
};

static int make_directories(const char *path) {
  file_make_parents(path, 0755);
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

/* The set-group-ID bit is the operator's sign that the group, such as that of cpustall push, is to
 * read the snapshots. */
static bool is_shared_with_group(const struct open_dir *dir) {
  struct stat status;
  return fstat(dir->fd, &status) == 0 && (status.st_mode & S_ISGID) && (status.st_mode & S_IRGRP);
}

static bool is_as_we_left_it(const struct open_dir *dir) {
  const struct store *store = dir->store;
  struct stat status;
  return store->listing_uses_left && fstat(dir->fd, &status) == 0 &&
         status.st_dev == store->left.st_dev && status.st_ino == store->left.st_ino &&
         status.st_mtim.tv_sec == store->left.st_mtim.tv_sec &&
         status.st_mtim.tv_nsec == store->left.st_mtim.tv_nsec;
}

static int list_files(struct open_dir *dir) {
  int error = listing_read(dir->listing, dir->fd, NULL, NULL);
  dir->store->listing_uses_left = error < 0 ? 0 : LISTING_USES_MAX;
  return error;
}

/* The path is opened afresh each time, since the operator may remove or remount it. */
static int dir_open(struct open_dir *dir, struct store *store) {
  *dir = (struct open_dir){.store = store, .fd = -1, .listing = &store->listing};
  int error = access(store->path, F_OK) < 0 ? make_directories(store->path) : 0;
  if (error < 0)
    return error;
  dir->fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (dir->fd < 0)
    return -errno;
  lock_directory(dir->fd);
  unlinkat(dir->fd, PARTIAL_NAME, 0);
  if (!is_as_we_left_it(dir))
    return list_files(dir);
  store->listing_uses_left--;
  return 0;
}

/* Listing a day of files costs more than writing a snapshot, so the listing is kept for as long as
 * the directory's time of change stays. The kernel rounds that time to a tick, which would hide a
 * change right after ours, so we set it ourselves: to the nanosecond, and a second back. */
static void dir_close(struct open_dir *dir) {
  struct store *store = dir->store;
  struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {0}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  times[1].tv_sec--;
  if (dir->fd < 0 || futimens(dir->fd, times) < 0 || fstat(dir->fd, &store->left) < 0 ||
      store->left.st_mtim.tv_nsec != times[1].tv_nsec)
    store->listing_uses_left = 0;
  cleanup_close(&dir->fd);
}

static int publish(const struct open_dir *dir, struct snapshot_file *file,
                   const struct recording *recording) {
  char name[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(file, name);
  CLEANUP_CLOSE int fd =
      openat(dir->fd, PARTIAL_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd >= 0 && is_shared_with_group(dir))
    fchmod(fd, 0640);
  int error = fd < 0 ? -errno : snapshot_publish(dir->fd, fd, PARTIAL_NAME, name, recording);
  struct stat status;
  if (!error && fstat(fd, &status) == 0)
    file->disk_bytes = (uint64_t)LARGER(status.st_size, status.st_blocks * 512);
  return error;
}

static void remove_file(const struct open_dir *dir, const struct snapshot_file *file) {
  char name[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(file, name);
  unlinkat(dir->fd, name, 0);
  dir->store->listing_uses_left = 0;
}

static int restage(const struct open_dir *dir, struct snapshot_file file,
                   enum snapshot_stage stage) {
  char before[SNAPSHOT_NAME_SIZE], after[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(&file, before);
  file.stage = stage;
  snapshot_file_name(&file, after);
  return renameat(dir->fd, before, dir->fd, after) < 0 ? -errno : 0;
}

/* Removes retired files, then the oldest until the rest fit. The newest always stays. */
static void prune(struct open_dir *dir) {
  const struct listing *listing = dir->listing;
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
      if (kept && (kept_bytes > dir->store->max_disk_bytes || kept == FILES_MAX))
        full = true;
    }
    if (!file->retired && !full) {
      kept++;
      start_s = SMALLER(start_s, file->start_s);
      if (kept == 1) /* an earlier file with a later date had a wrong clock */
        end_s = file->end_s;
      continue;
    }
    /* After a power cut, the parts must not be gone while the name of their hour is not there. */
    if (!synced)
      fsync(dir->fd);
    synced = true;
    remove_file(dir, file);
  }
  dir->store->hours_kept = end_s > start_s ? (double)(end_s - start_s) / HOUR_S : 0;
}

static bool awaits_merging(const struct snapshot_file *file) {
  return file->stage == STAGE_MINUTE && file->ours && !file->retired;
}

/* The index of the oldest minute that is due, or the count of files. Minutes are merged early
 * when they take half of the space, which would otherwise cost whole hours of history. */
static size_t find_due(const struct open_dir *dir, int64_t now_s) {
  const struct listing *listing = dir->listing;
  uint64_t minute_bytes = 0;
  for (size_t i = 0; i < listing->count; i++)
    if (awaits_merging(&listing->files[i]))
      minute_bytes += listing->files[i].disk_bytes;
  bool crowded =
      minute_bytes > dir->store->max_disk_bytes / 2 || listing->count > FILES_MAX * 9 / 10;
  /* After an outage cpustall push needs the minutes that Pyroscope still takes: an hour's. */
  int64_t hours_spared = is_shared_with_group(dir) ? 1 : 0;
  size_t i = 0;
  for (; i < listing->count; i++) {
    int64_t hours_ago = now_s / HOUR_S - listing->files[i].start_s / HOUR_S;
    if (awaits_merging(&listing->files[i]) &&
        (crowded ? hours_ago < 0 || hours_ago > hours_spared : hours_ago > MINUTES_KEPT_S / HOUR_S))
      break;
  }
  return i;
}

/* Returns 1 when the file was added, and 0 when it was damaged and has been set aside.
 * -ENOSPC when `merged` lacks the room. */
static int merge_file(const struct open_dir *dir, const struct snapshot_file *file,
                      struct recording *merged, struct coverage *coverage) {
  char name[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(file, name);
  CLEANUP_CLOSE int fd = openat(dir->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0)
    return -errno;
  struct snapshot part;
  struct problem problem;
  int error = snapshot_load(&part, fd, dir->store->recording_max_bytes, &problem);
  if (!error && !snapshot_fits(&part, merged))
    error = -ENOSPC;
  if (!error)
    error = coverage_add(coverage, part.summary);
  if (!error)
    error = snapshot_add_to(&part, merged);
  snapshot_deinit(&part);
  if (error != -EBADMSG)
    return error < 0 ? error : 1;
  log_message(LOG_LEVEL_WARNING, "%s/%s is left out of its hour: %s", dir->store->path, name,
              problem.text);
  return restage(dir, *file, STAGE_DAMAGED);
}

/* Merges the minutes of one hour from `first` on, as far as they fit, and widens `hour` to them.
 * Returns how many it took. */
static int gather_hour(const struct open_dir *dir, size_t first, struct recording *merged,
                       struct snapshot_file *hour) {
  const struct snapshot_file *files = dir->listing->files;
  __attribute__((cleanup(coverage_deinit))) struct coverage coverage = {0};
  int taken = 0;
  for (size_t i = first; i < dir->listing->count; i++) {
    const struct snapshot_file *file = &files[i];
    if (file->host != hour->host || file->stage == STAGE_DAMAGED)
      continue;
    if (!awaits_merging(file) || file->start_s / HOUR_S != files[first].start_s / HOUR_S)
      break;
    int added = dir->store->closing ? -ECANCELED : merge_file(dir, file, merged, &coverage);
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
  coverage_apply(&coverage, merged);
  return taken;
}

/* A file that is alone, or too large or too new to merge, becomes an hour's file as it is. */
static int merge_hour(const struct open_dir *dir, size_t first) {
  struct snapshot_file hour = dir->listing->files[first];
  hour.stage = STAGE_HOUR;
  struct recording *merged;
  int result = recording_create(dir->store->recording_max_bytes, &merged);
  if (result < 0)
    return result;
  result = gather_hour(dir, first, merged, &hour);
  if (result > 1)
    result = publish(dir, &hour, merged);
  else if (result >= 0)
    result = restage(dir, dir->listing->files[first], STAGE_HOUR);
  recording_destroy(merged);
  return result == -EAGAIN ? 0 : result;
}

/* One merge for each new snapshot keeps pace, and keeps a backlog from holding up the queue. */
static int merge_if_due(struct open_dir *dir, int64_t now_s) {
  struct store *store = dir->store;
  size_t first = find_due(dir, now_s);
  if (first == dir->listing->count || store->closing ||
      clock_monotonic_ns() < store->merge_after_ns)
    return 0;
  if (merge_hour(dir, first) < 0)
    store->merge_after_ns = clock_monotonic_ns() + HOUR_S * NS_PER_S;
  return list_files(dir);
}

/* Looks for a snapshot of the same host and time that appeared since our own last one. */
static void warn_once_of_sharing(const struct open_dir *dir, const struct snapshot_file *ours) {
  struct store *store = dir->store;
  for (size_t i = dir->listing->count; i-- && store->last_serial && !store->warned_of_sharing;) {
    const struct snapshot_file *other = &dir->listing->files[i];
    if (other->first <= store->last_serial)
      return;
    if (other->host != ours->host || other->start_s >= ours->end_s || other->end_s <= ours->start_s)
      continue;
    store->warned_of_sharing = true;
    log_message(LOG_LEVEL_WARNING,
                "another collectd also writes to ProfileDir %s, so reports count twice whatever "
                "both measure; give each a ProfileDir of its own",
                store->path);
  }
}

static int add_minute(struct open_dir *dir, const struct recording *recording) {
  struct listing *listing = dir->listing;
  struct snapshot_file file = {
      .start_s = (int64_t)(recording->start_ns / NS_PER_S),
      .end_s = (int64_t)((recording->end_ns + NS_PER_S - 1) / NS_PER_S),
      .host = (uint32_t)crc32(0, (const Bytef *)recording->host, (uInt)strlen(recording->host)),
      .ours = true,
  };
  for (size_t i = 0; i < listing->count; i++)
    file.last = LARGER(file.last, listing->files[i].last);
  file.last++;
  file.first = file.last;
  int error = array_reserve(&listing->files, &listing->capacity, listing->count + 1, sizeof file);
  if (!error)
    error = publish(dir, &file, recording);
  if (error < 0)
    return error;
  warn_once_of_sharing(dir, &file);
  dir->store->last_serial = file.last;
  listing->files[listing->count++] = file;
  return 0;
}

void store_deinit(struct store *store) {
  listing_deinit(&store->listing);
}

int store_prepare(struct store *store) {
  struct open_dir dir;
  int error = dir_open(&dir, store);
  if (!error && faccessat(dir.fd, ".", W_OK, AT_EACCESS) < 0)
    error = -errno;
  if (!error)
    prune(&dir);
  dir_close(&dir);
  return error;
}

int store_add(struct store *store, struct recording **recording) {
  struct open_dir dir;
  int64_t now_s = (int64_t)((*recording)->start_ns / NS_PER_S);
  int error = dir_open(&dir, store);
  if (!error)
    error = add_minute(&dir, *recording);
  if (!error) {
    recording_destroy(*recording);
    *recording = NULL;
    if (merge_if_due(&dir, now_s) == 0)
      prune(&dir);
  }
  dir_close(&dir);
  return error;
}
