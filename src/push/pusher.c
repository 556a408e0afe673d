#include "push/pusher.h"

#include "base/log.h"
#include "output/reports/text_layout.h"
#include "output/snapshots/reader.h"
#include "push/backlog.h"
#include "push/stop.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/inotify.h>

/* Where a first run begins: safely within the hour that Pyroscope accepts by default. */
#define FIRST_RUN_REACH_S (50 * INT64_C(60))
/* A look at the directory in case it changed unannounced, as on a network file system. */
#define LOOK_SPACING_NS (90 * NS_PER_S)

struct directory_run {
  struct pusher *pusher;
  struct positions positions;
  struct listing listing;
  int64_t first_run_since_s;
  size_t renamed_files;
  bool listed_again; /* to make sure of a loss */
};

/* A snapshot, ready to be sent. */
struct loaded {
  struct push_profiles profiles;
  uint64_t span_ns;
};

static void loaded_deinit(struct loaded *loaded) {
  push_profiles_deinit(&loaded->profiles);
}

static int load(const struct pusher *pusher, int directory, const char *name, uint64_t since_ns,
                struct loaded *ret, struct problem *problem) {
  CLEANUP_CLOSE int fd = openat(directory, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0)
    return problem_set(problem, negative_errno(), "%s", strerror(errno));
  struct snapshot_query query = {.since_ns = since_ns, .detail = PROFILE_FUNCTIONS};
  struct recording *recording;
  int error = snapshot_read(fd, &query, pusher->recording_max_bytes, &recording, problem);
  if (error < 0)
    return error;
  ret->span_ns = recording_measured_ns(recording);
  if (!recording->start_ns)
    error = problem_set(problem, -EBADMSG, "it does not say when it was taken");
  else if (push_profiles_make(&ret->profiles, recording, pusher->own_labels) < 0)
    error = problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  recording_destroy(recording);
  return error;
}

static void give_up(struct pusher *pusher, const char *name, const char *reason) {
  log_message(LOG_LEVEL_WARNING, "gave up %s: %s", name, reason);
  pusher->lost_snapshots++;
}

int pusher_send_file(struct pusher *pusher, struct problem *problem) {
  __attribute__((cleanup(loaded_deinit))) struct loaded loaded = {0};
  struct problem cause;
  int error = load(pusher, AT_FDCWD, pusher->path, pusher->since_ns, &loaded, &cause);
  if (error < 0)
    return problem_set(problem, error, "%s: %s", pusher->path, cause.text);
  CLEANUP_FREE char *marks = calloc(loaded.profiles.count + 1, 1);
  if (!marks)
    return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  memset(marks, MARK_PENDING, loaded.profiles.count);
  struct parcel parcel = {.name = pusher->path,
                          .span_ns = loaded.span_ns,
                          .profiles = &loaded.profiles,
                          .position = &(struct position){.marks = marks}};
  error = delivery_send(&pusher->delivery, &parcel, problem);
  if (error == -ETIME)
    give_up(pusher, pusher->path, problem->text);
  return error == -ETIME ? 0 : error;
}

static int pass_over(struct directory_run *run, const struct snapshot_file *file, const char *name,
                     const char *reason, struct problem *problem) {
  give_up(run->pusher, name, reason);
  return positions_move(&run->positions, file, 0, problem);
}

static int deliver(struct directory_run *run, const struct snapshot_file *file, const char *name,
                   const struct loaded *loaded, bool begun, struct problem *problem) {
  struct positions *positions = &run->positions;
  /* Another release may have split the snapshot in another way. */
  if (!begun || strlen(positions_find(positions, file->host)->marks) != loaded->profiles.count) {
    int error = positions_move(positions, file, loaded->profiles.count, problem);
    if (error < 0)
      return error;
  }
  struct parcel parcel = {.name = name,
                          .span_ns = loaded->span_ns,
                          .profiles = &loaded->profiles,
                          .position = positions_find(positions, file->host),
                          .positions = positions};
  int error = delivery_send(&run->pusher->delivery, &parcel, problem);
  return error == -ETIME ? pass_over(run, file, name, problem->text, problem) : error;
}

static bool is_fault_of_file(int error) {
  return error == -EBADMSG || error == -EFBIG || error == -EPROTONOSUPPORT || error == -EIO ||
         error == -EISDIR;
}

/* -ERESTART when the listing is out of date. */
static int send_listed(struct directory_run *run, int directory, const struct snapshot_file *file,
                       struct backlog_entry entry, struct problem *problem) {
  struct pusher *pusher = run->pusher;
  char name[SNAPSHOT_NAME_SIZE];
  snapshot_file_name(file, name);
  if (entry.state == BACKLOG_MERGED)
    return pass_over(run, file, name, "its unsent minutes were merged with those already sent",
                     problem);
  __attribute__((cleanup(loaded_deinit))) struct loaded loaded = {0};
  struct problem cause;
  int error = load(pusher, directory, name, 0, &loaded, &cause);
  if (error == -ENOENT && faccessat(directory, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
    return -ERESTART;
  if (error < 0 && error != -ENOENT && !is_fault_of_file(error))
    return problem_set(problem, error, "%s/%s: %s", pusher->path, name, cause.text);
  if (entry.lost_snapshots)
    log_message(LOG_LEVEL_WARNING,
                "gave up %" PRIu64 " snapshot%s before %s: removed before being sent",
                entry.lost_snapshots, plural_ending(entry.lost_snapshots), name);
  pusher->lost_snapshots += entry.lost_snapshots;
  if (error < 0)
    return pass_over(run, file, name, cause.text, problem);
  return deliver(run, file, name, &loaded, entry.state == BACKLOG_BEGUN, problem);
}

static bool is_too_early(const struct directory_run *run, const struct snapshot_file *file,
                         const struct position *position) {
  if (run->pusher->since_ns)
    return file->end_s <= (int64_t)(run->pusher->since_ns / NS_PER_S);
  return !position && file->start_s < run->first_run_since_s;
}

static int count_renamed(__attribute__((unused)) const char *name, void *count) {
  ++*(size_t *)count;
  return 0;
}

/* Returns how many files it dealt with. */
static int send_backlog(struct directory_run *run, struct problem *problem) {
  const char *path = run->pusher->path;
  CLEANUP_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  run->renamed_files = 0;
  int error = directory < 0
                  ? negative_errno()
                  : listing_read(&run->listing, directory, count_renamed, &run->renamed_files);
  if (error < 0)
    return problem_set(problem, error, "%s: %s", path, strerror(-error));
  int count = 0;
  for (size_t i = 0; i < run->listing.count; i++) {
    const struct snapshot_file *file = &run->listing.files[i];
    const struct position *position = positions_find(&run->positions, file->host);
    if (is_too_early(run, file, position))
      continue;
    struct backlog_entry entry = backlog_judge(&run->listing, file, position);
    if (entry.state == BACKLOG_DONE)
      continue;
    /* The operator has let go of what came before --since. */
    if (position && is_too_early(run, &position->file, position))
      entry.lost_snapshots = 0;
    /* A listing that is taken during a merge can miss both the new file and its parts. */
    run->listed_again = entry.lost_snapshots && !run->listed_again;
    error = run->listed_again ? -ERESTART : send_listed(run, directory, file, entry, problem);
    if (error < 0)
      return error;
    count++;
  }
  return count;
}

static int catch_up(struct directory_run *run, struct problem *problem) {
  int result = -ERESTART;
  while (result == -ERESTART)
    result = send_backlog(run, problem);
  return result;
}

/* The watch is set before each listing, so a snapshot that comes during one ends the next wait. It
 * is set each time because the directory may have been replaced. Without one, the wait runs out. */
static int follow_directory(struct directory_run *run, struct problem *problem) {
  CLEANUP_CLOSE int changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  char events[4 * KIB];
  do {
    inotify_add_watch(changes, run->pusher->path, IN_MOVED_TO);
    while (changes >= 0 && read(changes, events, sizeof events) > 0)
      continue;
    int error = catch_up(run, problem);
    if (error < 0)
      return error;
  } while (stop_wait(run->pusher->delivery.stop, changes, LOOK_SPACING_NS));
  return -EINTR;
}

static int send_once(struct directory_run *run, struct problem *problem) {
  int count = catch_up(run, problem);
  if (count >= 0 && run->renamed_files)
    log_message(LOG_LEVEL_NOTICE,
                "renamed snapshots are left out (%zu); give one as PATH to push it",
                run->renamed_files);
  if (!count && run->positions.count)
    log_message(LOG_LEVEL_NOTICE, "no new snapshot since the position in %s", run->positions.path);
  else if (!count)
    log_message(LOG_LEVEL_NOTICE, "%s has no snapshot %s", run->pusher->path,
                run->pusher->since_ns ? "in that time range" : "of the last 50 minutes");
  return SMALLER(count, 0);
}

int pusher_send_directory(struct pusher *pusher, const char *state_path, bool follow,
                          struct problem *problem) {
  struct directory_run run = {.pusher = pusher,
                              .listing.names_only = true,
                              .first_run_since_s =
                                  (int64_t)(clock_wall_ns() / NS_PER_S) - FIRST_RUN_REACH_S};
  int error = positions_open(&run.positions, state_path, problem);
  if (!error)
    error = follow ? follow_directory(&run, problem) : send_once(&run, problem);
  positions_deinit(&run.positions);
  listing_deinit(&run.listing);
  return error;
}
