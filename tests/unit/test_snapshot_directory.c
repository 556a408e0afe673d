#include "recordings.h"

#include "base/drops.h"
#include "base/log.h"
#include "output/snapshots/reader.h"
#include "output/snapshots/snapshot.h"
#include "output/snapshots/store.h"
#include "output/snapshots/writer.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define DAY_NS (24 * HOUR_NS)
#define LATER_NS (EPOCH_NS + DAY_NS + 2 * HOUR_NS)
#define PATIENCE_NS (60 * NS_PER_S)

/* These three stand in for the C library's, to fail, stall or die at a chosen step. */
static atomic_int steps_until_death, syncs_until_failure, syncs_stalled;
static atomic_bool disk_full, disk_stalled;

static void step(void) {
  if (steps_until_death && !--steps_until_death)
    raise(SIGKILL);
}

int fsync(int fd) {
  (void)fd;
  step();
  syncs_stalled += disk_stalled;
  while (disk_stalled)
    usleep(1000);
  errno = ENOSPC;
  return disk_full || (syncs_until_failure && !--syncs_until_failure) ? -1 : 0;
}

int renameat(int oldfd, const char *old, int newfd, const char *new) {
  step();
  return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
}

int unlinkat(int fd, const char *name, int flag) {
  step();
  return (int)syscall(SYS_unlinkat, fd, name, flag);
}

static struct problem problem;
static char first_match[PATH_MAX], last_skipped[PATH_MAX];

static size_t count_files(const char *directory, const char *pattern) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", directory, pattern);
  glob_t found = {0};
  if (glob(path, 0, NULL, &found) == 0)
    snprintf(first_match, sizeof first_match, "%s", found.gl_pathv[0]);
  size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

#define STORE __attribute__((cleanup(store_deinit))) struct store

static struct store store_at(char *path) {
  return (struct store){
      .path = path, .max_disk_bytes = 64 * MIB, .recording_max_bytes = RECORDING_BYTES};
}

static void add_minutes(struct store *store, uint64_t start_ns, unsigned count, unsigned samples) {
  for (unsigned i = 0; i < count; i++) {
    struct recording *recording = distinct_recording(start_ns + i * MINUTE_NS, MINUTE_NS, samples);
    assert_int_equal(store_add(store, &recording), 0);
    assert_null(recording);
  }
}

static void note_skipped(const char *path, const char *reason, void *context) {
  (void)context;
  snprintf(last_skipped, sizeof last_skipped, "%s: %s", path, reason);
}

/* Every sample has a stack of its own, so one that is counted twice or folded shows. */
static uint64_t samples_for(const char *path, struct snapshot_query query) {
  struct recording *recording;
  query.skipped = note_skipped;
  last_skipped[0] = '\0';
  int error = snapshots_read(path, &query, RECORDING_BYTES, &recording, &problem);
  if (error == -ENODATA)
    return 0;
  assert_int_equal(error, 0);
  uint64_t samples = recording->samples;
  assert_int_equal(recording->profile.stacks.count, samples);
  assert_int_equal(recording->profile.events[0].weight, samples * SAMPLE_WEIGHT);
  recording_destroy(recording);
  return samples;
}

static uint64_t samples_in(const char *path) {
  return samples_for(path, (struct snapshot_query){0});
}

static uint64_t samples_between(const char *path, uint64_t since_ns, uint64_t until_ns) {
  return samples_for(path, (struct snapshot_query){.since_ns = since_ns, .until_ns = until_ns});
}

UNIT_TEST(minutes_last_a_day_and_then_merge_by_the_hour) {
  STORE store = store_at(*state);
  add_minutes(&store, EPOCH_NS + 30 * MINUTE_NS, 91, 3);
  add_minutes(&store, EPOCH_NS + DAY_NS, 1, 3);
  assert_int_equal(count_files(*state, "*.minute.*"), 92);
  assert_int_equal(samples_between(*state, EPOCH_NS + HOUR_NS, EPOCH_NS + 62 * MINUTE_NS), 6);
  add_minutes(&store, LATER_NS + HOUR_NS, 4, 3);
  assert_int_equal(count_files(*state, "*.hour.*"), 3);
  assert_int_equal(count_files(*state, "*.minute.*"), 5);
  assert_int_equal(samples_in(*state), 96 * 3);
  assert_int_equal(samples_between(*state, EPOCH_NS + HOUR_NS, EPOCH_NS + 62 * MINUTE_NS), 180);
  assert_int_equal(samples_between(*state, 0, EPOCH_NS), 0);
  assert_non_null(strstr(problem.text, "time range"));
  assert_true(fabs(store.hours_kept - (26.5 + 4.0 / 60)) < 1e-9);
}

UNIT_TEST(a_kill_at_any_step_neither_loses_nor_repeats_a_sample) {
  int status = SIGKILL, steps = 0;
  while (status) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d", (char *)*state, ++steps);
    STORE store = store_at(path);
    add_minutes(&store, EPOCH_NS, 4, 10);
    pid_t child = fork();
    if (!child) {
      steps_until_death = steps;
      add_minutes(&store, LATER_NS, 1, 1);
      _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 || status == SIGKILL);
    uint64_t survivors = samples_in(path);
    assert_int_equal(survivors, steps <= 3 ? 40 : 41);
    assert_string_equal(last_skipped, "");
    assert_int_equal(store_prepare(&store), 0);
    assert_int_equal(count_files(path, ".partial"), 0);
    add_minutes(&store, LATER_NS + MINUTE_NS, 1, 100);
    assert_int_equal(samples_in(path), survivors + 100);
    assert_int_equal(count_files(path, "*"), survivors - 40 + 2);
  }
  assert_true(steps > 10);
}

UNIT_TEST(a_full_disk_during_a_merge_keeps_the_minutes) {
  STORE store = store_at(*state);
  add_minutes(&store, EPOCH_NS, 4, 10);
  syncs_until_failure = 2;
  add_minutes(&store, LATER_NS, 1, 1);
  assert_int_equal(count_files(*state, "*.minute.*"), 5);
  assert_int_equal(count_files(*state, ".partial"), 0);
  assert_int_equal(samples_in(*state), 41);
}

UNIT_TEST(a_damaged_minute_is_named_kept_and_left_out) {
  STORE store = store_at(*state);
  add_minutes(&store, EPOCH_NS, 5, 10);
  for (const char *const *serial = (const char *[]){"*-1-1.*", "*-3-3.*", NULL}; *serial;
       serial++) {
    assert_int_equal(count_files(*state, *serial), 1);
    assert_int_equal(truncate(first_match, 200), 0);
  }
  assert_int_equal(samples_in(*state), 30);
  assert_non_null(strstr(last_skipped, "-1-1.minute.json.zst: damaged snapshot: it is cut short"));
  add_minutes(&store, LATER_NS, 2, 1);
  assert_int_equal(count_files(*state, "*-2-5.hour.*"), 1);
  assert_int_equal(count_files(*state, "*.damaged.*"), 2);
  assert_int_equal(samples_in(*state), 32);
  assert_non_null(strstr(last_skipped, "-1-1.damaged.json.zst: damaged"));
}

UNIT_TEST(an_hour_too_large_for_memory_is_split_and_folds_nothing) {
  STORE store = store_at(*state);
  store.recording_max_bytes = 512 * KIB;
  add_minutes(&store, EPOCH_NS, 12, 400);
  add_minutes(&store, LATER_NS, 12, 1);
  assert_in_range(count_files(*state, "*.hour.*"), 2, 6);
  assert_int_equal(samples_in(*state), 12 * 401);
}

UNIT_TEST(the_oldest_go_past_the_limit_and_other_files_stay) {
  STORE store = store_at(*state);
  store.max_disk_bytes = 256 * KIB;
  char saved[PATH_MAX];
  snprintf(saved, sizeof saved, "%s/incident.json.zst", (char *)*state);
  struct recording *incident = distinct_recording(EPOCH_NS - DAY_NS, MINUTE_NS, 7);
  assert_int_equal(snapshot_save(saved, incident, &problem), 0);
  recording_destroy(incident);
  add_minutes(&store, EPOCH_NS, 600, 100);
  assert_int_equal(samples_between(*state, 0, EPOCH_NS + HOUR_NS), 7);
  assert_int_equal(samples_between(*state, EPOCH_NS + 599 * MINUTE_NS, 0), 100);
  assert_int_equal(samples_in(*state), 7 + lround(store.hours_kept * 60) * 100);

  store.max_disk_bytes = 1;
  assert_int_equal(store_prepare(&store), 0);
  assert_int_equal(samples_in(*state), 107);
}

UNIT_TEST(crowded_minutes_merge_early) {
  STORE store = store_at(*state);
  add_minutes(&store, EPOCH_NS, 60, 1);
  struct stat status;
  assert_int_equal(count_files(*state, "*"), 60);
  assert_int_equal(stat(first_match, &status), 0);
  store.max_disk_bytes = 100 * (uint64_t)LARGER(status.st_size, status.st_blocks * 512);
  add_minutes(&store, EPOCH_NS + HOUR_NS, 60, 1);
  assert_int_equal(count_files(*state, "*.hour.*"), 1);
  assert_int_equal(samples_in(*state), 120);
}

static mode_t mode_of_a_new_snapshot(char *path, mode_t directory_mode) {
  STORE store = store_at(path);
  store.max_disk_bytes = 1;
  struct stat status;
  assert_int_equal(chmod(path, directory_mode), 0);
  add_minutes(&store, EPOCH_NS, 1, 1);
  assert_int_equal(count_files(path, "*"), 1);
  assert_int_equal(stat(first_match, &status), 0);
  return status.st_mode & ALLPERMS;
}

UNIT_TEST(only_the_group_of_a_set_group_id_directory_may_read) {
  assert_int_equal(mode_of_a_new_snapshot(*state, 0755), 0600);
  assert_int_equal(mode_of_a_new_snapshot(*state, 02700), 0600);
  assert_int_equal(mode_of_a_new_snapshot(*state, 02750), 0640);
}

UNIT_TEST(a_shared_directory_keeps_the_last_hour_by_the_minute) {
  STORE store = store_at(*state);
  assert_int_equal(chmod(*state, 02750), 0);
  add_minutes(&store, EPOCH_NS, 60, 1);
  store.max_disk_bytes = 130 * store.listing.files[0].disk_bytes;
  add_minutes(&store, EPOCH_NS + HOUR_NS, 60, 1);
  assert_int_equal(count_files(*state, "*.minute.*"), 120);
  add_minutes(&store, EPOCH_NS + 2 * HOUR_NS, 1, 1);
  assert_int_equal(count_files(*state, "*.minute.*"), 61);
  assert_int_equal(samples_in(*state), 121);
}

UNIT_TEST(a_clock_that_steps_back_overwrites_and_hides_nothing) {
  STORE store = store_at(*state);
  add_minutes(&store, EPOCH_NS + 1, 3, 1);
  add_minutes(&store, EPOCH_NS + 2, 3, 1);
  add_minutes(&store, LATER_NS, 1, 1);
  add_minutes(&store, EPOCH_NS + 3, 3, 1);
  assert_int_equal(count_files(*state, "*.hour.*"), 1);
  assert_int_equal(samples_in(*state), 10);
}

UNIT_TEST(two_writers_can_share_a_directory) {
  STORE store = store_at(*state);
  pid_t child = fork();
  add_minutes(&store, EPOCH_NS + !child, 30, 1);
  add_minutes(&store, LATER_NS + !child, 30, 1);
  if (!child)
    _exit(0);
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  assert_int_equal(samples_in(*state), 120);
}

static size_t sharing_warnings;

static void count_sharing_warning(enum log_level level, const char *message) {
  if (level == LOG_LEVEL_WARNING && strstr(message, "another collectd"))
    sharing_warnings++;
}

UNIT_TEST(a_second_writer_is_logged_once_and_still_shows_after_merging) {
  STORE first = store_at(*state), second = store_at(*state);
  log_set_sink(count_sharing_warning);
  add_minutes(&first, EPOCH_NS, 2, 1);
  add_minutes(&second, EPOCH_NS + 2 * MINUTE_NS, 2, 1);
  assert_int_equal(sharing_warnings, 0);
  for (uint64_t minute = 4; minute < 7; minute++) {
    add_minutes(&first, EPOCH_NS + minute * MINUTE_NS, 1, 1);
    add_minutes(&second, EPOCH_NS + minute * MINUTE_NS, 1, 1);
  }
  assert_int_equal(sharing_warnings, 1);
  add_minutes(&first, LATER_NS, 1, 1);
  assert_int_equal(count_files(*state, "*.hour.*"), 1);
  struct recording *recording;
  assert_int_equal(
      snapshots_read(*state, &(struct snapshot_query){0}, RECORDING_BYTES, &recording, &problem),
      0);
  assert_int_equal(recording->overlap_ns, 3 * MINUTE_NS);
  recording_destroy(recording);
}

UNIT_TEST(a_snapshot_dated_ahead_adds_nothing_to_the_hours_kept) {
  STORE store = store_at(*state);
  add_minutes(&store, EPOCH_NS + 365 * DAY_NS, 1, 1);
  add_minutes(&store, EPOCH_NS, 3, 1);
  assert_true(fabs(store.hours_kept - 3.0 / 60) < 1e-9);
}

UNIT_TEST(what_others_change_between_two_snapshots_is_seen) {
  STORE first = store_at(*state), second = store_at(*state);
  for (int round = 0; round < 3; round++) {
    add_minutes(&first, EPOCH_NS, 1, 0);
    add_minutes(&second, EPOCH_NS, 1, 0);
  }
  assert_int_equal(count_files(*state, "*"), 6);
  add_minutes(&first, EPOCH_NS, 1, 0);
  while (count_files(*state, "*"))
    assert_int_equal(remove(first_match), 0);
  add_minutes(&first, EPOCH_NS + HOUR_NS, 1, 1);
  assert_true(fabs(first.hours_kept - 1.0 / 60) < 1e-9);
}

UNIT_TEST(a_lock_on_a_directory_that_others_can_read_stops_nothing) {
  STORE store = store_at(*state);
  CLEANUP_CLOSE int fd = open(*state, O_RDONLY);
  assert_int_equal(fchmod(fd, 0755) | flock(fd, LOCK_EX), 0);
  add_minutes(&store, EPOCH_NS, 1, 1);
  assert_int_equal(samples_in(*state), 1);
}

static void merge_meanwhile(size_t done, size_t total, void *store) {
  assert_in_range(done, 1, total);
  if (done == 2 && total == 6)
    add_minutes(store, LATER_NS, 1, 1);
}

UNIT_TEST(a_merge_during_a_reading_changes_no_count) {
  STORE store = store_at(*state);
  add_minutes(&store, EPOCH_NS, 6, 10);
  struct snapshot_query query = {.progress = merge_meanwhile, .context = &store};
  assert_int_equal(samples_for(*state, query), 61);
  assert_string_equal(last_skipped, "");
}

static struct snapshot_writer *writer_at(char *directory) {
  struct snapshot_writer *writer;
  struct snapshot_options options = {directory, 64};
  assert_int_equal(snapshot_writer_create(&options, RECORDING_BYTES, &writer), 0);
  return writer;
}

#define WAIT_FOR(condition)                                                                        \
  for (uint64_t deadline_ns = clock_monotonic_ns() + PATIENCE_NS; !(condition); usleep(1000))      \
  assert_true(clock_monotonic_ns() < deadline_ns)

static struct snapshot_status status_of(struct snapshot_writer *writer) {
  struct snapshot_status status;
  snapshot_writer_status(writer, &status);
  return status;
}

static void add_intervals(struct snapshot_writer *writer, unsigned first, unsigned count) {
  const uint64_t interval_ns = 10 * NS_PER_S;
  for (unsigned i = first; i < first + count; i++)
    snapshot_writer_add(writer, distinct_recording(EPOCH_NS + i * interval_ns, interval_ns - 1, 1));
}

UNIT_TEST(the_writer_writes_each_minute_on_flush_and_at_the_end) {
  struct snapshot_writer *writer = writer_at(*state);
  add_intervals(writer, 0, 14);
  WAIT_FOR(count_files(*state, "*") == 2);
  assert_int_equal(samples_between(*state, 0, EPOCH_NS + MINUTE_NS), 6);
  snapshot_writer_flush(writer);
  snapshot_writer_flush(writer);
  WAIT_FOR(samples_in(*state) == 14);
  WAIT_FOR(status_of(writer).bytes == 0);
  assert_true(fabs(status_of(writer).hours_kept - 140.0 / 3600) < 1e-9);
  add_intervals(writer, 14, 1);
  snapshot_writer_destroy(writer, PATIENCE_NS);
  assert_int_equal(count_files(*state, "*"), 4);
  assert_int_equal(samples_in(*state), 15);
}

UNIT_TEST(no_snapshot_spans_a_step_of_the_clock) {
  const uint64_t year_ns = 365 * DAY_NS;
  for (int failing = 0; failing <= 1; failing++) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d", (char *)*state, failing);
    struct snapshot_writer *writer = writer_at(path);
    disk_full = failing;
    snapshot_writer_add(writer, distinct_recording(EPOCH_NS + year_ns, 10 * NS_PER_S, 1));
    add_intervals(writer, 0, 2);
    if (failing)
      WAIT_FOR(status_of(writer).diagnosis.state == FEATURE_BROKEN);
    disk_full = false;
    snapshot_writer_destroy(writer, PATIENCE_NS);
    assert_int_equal(samples_in(path), 3);
    assert_int_equal(samples_between(path, EPOCH_NS + HOUR_NS, EPOCH_NS + year_ns), 0);
  }
}

UNIT_TEST(what_a_full_disk_refused_is_written_later) {
  struct snapshot_writer *writer = writer_at(*state);
  disk_full = true;
  add_intervals(writer, 0, 6);
  WAIT_FOR(status_of(writer).diagnosis.state == FEATURE_BROKEN);
  assert_non_null(strstr(status_of(writer).diagnosis.reason, strerror(ENOSPC)));
  assert_non_null(strstr(status_of(writer).diagnosis.remedy, "ProfileMaxMiB"));
  disk_full = false;
  add_intervals(writer, 6, 6);
  WAIT_FOR(status_of(writer).diagnosis.state == FEATURE_WORKING);
  assert_int_equal(samples_in(*state), 12);

  uint64_t drops = drops_total(DROP_SNAPSHOTS);
  disk_full = true;
  snapshot_writer_add(writer, distinct_recording(LATER_NS, HOUR_NS, 1));
  WAIT_FOR(drops_total(DROP_SNAPSHOTS) == drops + 1 && status_of(writer).bytes == 0);
  disk_full = false;
  snapshot_writer_destroy(writer, PATIENCE_NS);
  assert_int_equal(samples_in(*state), 12);
}

UNIT_TEST(a_stalled_disk_holds_up_no_call) {
  struct snapshot_writer *writer = writer_at(*state);
  uint64_t drops = drops_total(DROP_SNAPSHOTS);
  disk_stalled = true;
  add_intervals(writer, 0, 6);
  WAIT_FOR(syncs_stalled);
  add_intervals(writer, 6, 100);
  snapshot_writer_flush(writer);
  uint64_t dropped = drops_total(DROP_SNAPSHOTS) - drops;
  assert_in_range(dropped, 30, 50);
  assert_true(status_of(writer).busy_ns > 0);
  snapshot_writer_destroy(writer, NS_PER_MS);
  disk_stalled = false;
  /* The abandoned thread finishes its write, and counts each interval that it never got to. */
  WAIT_FOR(drops_total(DROP_SNAPSHOTS) - drops == 100);
  assert_int_equal(samples_in(*state), 6);
}

UNIT_TEST(a_bad_directory_means_broken) {
  struct snapshot_writer *writer = writer_at((char[]){"/dev/null/profiles"});
  WAIT_FOR(status_of(writer).diagnosis.state == FEATURE_BROKEN);
  assert_non_null(strstr(status_of(writer).diagnosis.reason, "/dev/null/profiles"));
  assert_true(isnan(status_of(writer).hours_kept));
  snapshot_writer_destroy(writer, PATIENCE_NS);
}

UNIT_MAIN(SCRATCH_TEST(minutes_last_a_day_and_then_merge_by_the_hour),
          SCRATCH_TEST(a_kill_at_any_step_neither_loses_nor_repeats_a_sample),
          SCRATCH_TEST(a_full_disk_during_a_merge_keeps_the_minutes),
          SCRATCH_TEST(a_damaged_minute_is_named_kept_and_left_out),
          SCRATCH_TEST(an_hour_too_large_for_memory_is_split_and_folds_nothing),
          SCRATCH_TEST(the_oldest_go_past_the_limit_and_other_files_stay),
          SCRATCH_TEST(crowded_minutes_merge_early),
          SCRATCH_TEST(only_the_group_of_a_set_group_id_directory_may_read),
          SCRATCH_TEST(a_shared_directory_keeps_the_last_hour_by_the_minute),
          SCRATCH_TEST(a_clock_that_steps_back_overwrites_and_hides_nothing),
          SCRATCH_TEST(two_writers_can_share_a_directory),
          SCRATCH_TEST(a_second_writer_is_logged_once_and_still_shows_after_merging),
          SCRATCH_TEST(a_snapshot_dated_ahead_adds_nothing_to_the_hours_kept),
          SCRATCH_TEST(what_others_change_between_two_snapshots_is_seen),
          SCRATCH_TEST(a_lock_on_a_directory_that_others_can_read_stops_nothing),
          SCRATCH_TEST(a_merge_during_a_reading_changes_no_count),
          SCRATCH_TEST(the_writer_writes_each_minute_on_flush_and_at_the_end),
          SCRATCH_TEST(no_snapshot_spans_a_step_of_the_clock),
          SCRATCH_TEST(what_a_full_disk_refused_is_written_later),
          SCRATCH_TEST(a_stalled_disk_holds_up_no_call),
          cmocka_unit_test(a_bad_directory_means_broken))
