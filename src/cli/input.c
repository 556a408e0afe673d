#include "cli/input.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/moment.h"
#include "cli/progress.h"
#include "config/options.h"
#include "output/snapshots/reader.h"
#include "output/snapshots/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define STACKS_MAX_BYTES (1024 * MIB)

int input_set_time(struct input *input, uint64_t *end, const char *option, const char *value,
                   struct problem *problem) {
  if (!moment_parse(value, clock_wall_ns(), end))
    return problem_set(problem, -EINVAL, "%s takes a time such as " MOMENT_EXAMPLES ", not '%s'",
                       option, value);
  if (input->until_ns && input->since_ns > input->until_ns)
    return problem_set(problem, -EINVAL, "with %s %s, the range ends before it begins", option,
                       value);
  return 0;
}

static bool is_standard_input(const struct input *input) {
  return strcmp(input->path, "-") == 0;
}

const char *input_name(const struct input *input) {
  return is_standard_input(input) ? "standard input" : input->path;
}

static void show_files(size_t done, size_t files, void *progress) {
  progress_show(progress, done, files, "snapshots");
}

static void show_bytes(uint64_t done, uint64_t bytes, void *progress) {
  progress_show(progress, done / MIB, bytes / MIB, "MiB");
}

static void name_skipped(const char *path, const char *reason, void *progress) {
  progress_clear(progress);
  log_message(LOG_LEVEL_WARNING, "skipped %s: %s", path, reason);
}

static int read_snapshots(const struct input *input, struct progress *progress,
                          struct recording **ret, struct problem *problem) {
  struct snapshot_query query = {.since_ns = input->since_ns,
                                 .until_ns = input->until_ns,
                                 .now_ns = clock_wall_ns(),
                                 .detail = input->detail,
                                 .expander = input->expander,
                                 .timeline = input->timeline,
                                 .progress = show_files,
                                 .skipped = name_skipped,
                                 .context = progress};
  return snapshots_read(input->path, &query, INPUT_RECORDING_MAX_BYTES, ret, problem);
}

static int read_snapshot_stream(const struct input *input, int fd, struct recording **ret,
                                struct problem *problem) {
  struct snapshot_query query = {.since_ns = input->since_ns,
                                 .until_ns = input->until_ns,
                                 .detail = input->detail,
                                 .expander = input->expander,
                                 .timeline = input->timeline};
  int error = snapshot_read(fd, &query, INPUT_RECORDING_MAX_BYTES, ret, problem);
  if (error == -EBADMSG && strstr(input->path, ".data.zst"))
    problem_set(problem, error,
                "it is compressed with zstd; for a capture, try: zstdcat FILE | cpustall report -");
  return error;
}

static void say_from_handler(const char *message) {
  __attribute__((unused)) ssize_t written = write(STDERR_FILENO, message, strlen(message));
}

static void on_bus_error(__attribute__((unused)) int number) {
  say_from_handler("cpustall: the capture was cut short, or its disk failed, during the read\n");
  _exit(STATUS_FAILED);
}

static void on_interrupt(__attribute__((unused)) int number) {
  int saved = errno;
  say_from_handler("cpustall: reading what is left in the pipe; Ctrl-C again gives up\n");
  errno = saved;
}

/* Ctrl-C is the usual way to end the perf record that feeds a pipe, so there the first one must
 * not cost the report. */
static int read_under_handlers(int fd, const struct perfdata_options *options,
                               struct recording **ret, struct problem *problem) {
  struct sigaction usual_interrupt, once = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND};
  sigaction(SIGINT, NULL, &usual_interrupt);
  if (lseek(fd, 0, SEEK_CUR) < 0 && usual_interrupt.sa_handler == SIG_DFL)
    sigaction(SIGINT, &once, NULL);
  sighandler_t usual_bus_error = signal(SIGBUS, on_bus_error);
  int error = perfdata_read(fd, options, ret, problem);
  signal(SIGBUS, usual_bus_error);
  sigaction(SIGINT, &usual_interrupt, NULL);
  return error;
}

static int read_capture(const struct input *input, int fd, struct progress *progress,
                        struct recording **ret, struct problem *problem) {
  struct options defaults;
  if (options_init(&defaults) < 0)
    return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
  struct perfdata_options options = {.recording_max_bytes = INPUT_RECORDING_MAX_BYTES,
                                     .stacks_max_bytes = STACKS_MAX_BYTES,
                                     .slow_cycles = defaults.memloads.slow_cycles,
                                     .detail = input->detail,
                                     .expander = input->expander,
                                     .observer = timeline_stack_observer(input->timeline),
                                     .known_build = input->known_build,
                                     .since_ns = input->since_ns,
                                     .until_ns = input->until_ns,
                                     .progress = show_bytes,
                                     .context = progress};
  options_deinit(&defaults);
  int error = read_under_handlers(fd, &options, ret, problem);
  if (!error && options.observer) {
    struct profile *profile = &(*ret)->profile;
    timeline_end_part(input->timeline, profile, *ret, profile->events, profile->event_count);
  }
  return error;
}

/* Looks at the first bytes of a file, a socket or a pipe without taking them. */
static ssize_t peek(int fd, void *ret, size_t size) {
  ssize_t count = pread(fd, ret, size, 0);
  if (count < 0)
    count = recv(fd, ret, size, MSG_PEEK);
  int copy[2];
  if (count >= 0 || pipe2(copy, O_CLOEXEC) < 0)
    return count;
  count = tee(fd, copy[1], size, 0);
  if (count > 0)
    count = read(copy[0], ret, size);
  close(copy[0]);
  close(copy[1]);
  return count;
}

static int read_stream(const struct input *input, int fd, struct progress *progress,
                       struct recording **ret, struct problem *problem) {
  uint8_t magic[SNAPSHOT_MAGIC_SIZE];
  ssize_t count = peek(fd, magic, sizeof magic);
  struct problem cause;
  int error;
  if (isatty(fd))
    error = problem_set(&cause, -EINVAL, "it is a terminal; pipe a capture into it");
  else if (count > 0 && snapshot_has_magic(magic, (size_t)count))
    error = read_snapshot_stream(input, fd, ret, &cause);
  else
    error = read_capture(input, fd, progress, ret, &cause);
  return error < 0 ? problem_set(problem, error, "%s: %s", input_name(input), cause.text) : 0;
}

static int read_path(const struct input *input, struct progress *progress, struct recording **ret,
                     struct problem *problem) {
  CLEANUP_CLOSE int fd = open(input->path, O_RDONLY | O_CLOEXEC);
  struct stat status;
  if (fd < 0 || fstat(fd, &status) < 0) {
    int error = errno;
    return problem_set(problem, -error, "%s: %s%s", input->path, strerror(error),
                       error == EACCES ? "; snapshots and captures are for their owner alone" : "");
  }
  if (!S_ISDIR(status.st_mode))
    return read_stream(input, fd, progress, ret, problem);
  /* With --kcore or --threads, perf record makes a directory around its capture. */
  CLEANUP_CLOSE int capture = openat(fd, "data", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (capture >= 0 && perfdata_has_magic(capture))
    return read_stream(input, capture, progress, ret, problem);
  return read_snapshots(input, progress, ret, problem);
}

int input_read(const struct input *input, struct recording **ret, struct problem *problem) {
  struct progress progress;
  progress_init(&progress);
  int error = is_standard_input(input) ? read_stream(input, STDIN_FILENO, &progress, ret, problem)
                                       : read_path(input, &progress, ret, problem);
  progress_clear(&progress);
  if (!error)
    (*ret)->profile.expander = NULL;
  if (!error && (*ret)->overlap_ns)
    log_message(LOG_LEVEL_WARNING,
                "%s: snapshots of one host overlap by %.0f s; if two collectds measured the same "
                "target, its CPU time and counts are in this report twice",
                input_name(input), (double)(*ret)->overlap_ns / NS_PER_S);
  return error;
}
