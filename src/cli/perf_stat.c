#include "cli/perf_stat.h"

#include "base/clock.h"
#include "cli/child.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>

#define TIMEOUT_NS (120 * NS_PER_S)
#define COMMAND_WORDS_MAX 8
/* D pins them, as a daemon's groups would leave them no counters. The first two are no group: on a
 * hybrid CPU, perf would mix both PMUs in it. */
#define PLAIN_EVENTS "cycles:D,instructions:D"
#define TOPDOWN_EVENTS                                                                             \
  "{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound}:D"

const char *const level_1_names[LEVEL_1_COUNT] = {"frontend_bound", "bad_speculation",
                                                  "backend_bound", "retiring"};
static const char *const level_1_events[LEVEL_1_COUNT] = {"topdown-fe-bound", "topdown-bad-spec",
                                                          "topdown-be-bound", "topdown-retiring"};

/* Lines are "COUNT;UNIT;EVENT;...", where the event may stand between a PMU and modifiers. */
static double count_of(const char *output, const char *event) {
  for (const char *line = output; line && *line; line = strchr(line + 1, '\n')) {
    char *end;
    double count = strtod(line, &end);
    if (end == line || !starts_with(end, ";;"))
      continue;
    const char *name = end + 2;
    if (starts_with(name, "cpu_core/"))
      name += strlen("cpu_core/");
    if (starts_with(name, event))
      return count;
  }
  return NAN;
}

static void read_figures(const char *output, struct perf_figures *ret) {
  double cycles = count_of(output, "cycles"), sum = 0;
  ret->ipc = cycles > 0 ? count_of(output, "instructions") / cycles : NAN;
  for (size_t i = 0; i < LEVEL_1_COUNT; i++)
    sum += count_of(output, level_1_events[i]);
  for (size_t i = 0; i < LEVEL_1_COUNT; i++)
    ret->level_1[i] = sum > 0 ? 100 * count_of(output, level_1_events[i]) / sum : NAN;
}

static int run_to_end(char *const *words, int output_fd, struct problem *problem) {
  struct child child;
  struct child_options how = {.command = words, .output_fd = output_fd, .error_fd = output_fd};
  int error = child_init(&child, &how, problem);
  if (error < 0)
    return error;
  error = child_start(&child, problem);
  if (error >= 0)
    child_wait(&child, clock_monotonic_ns() + TIMEOUT_NS);
  child_deinit(&child);
  if (child.interrupted)
    return problem_set(problem, -EINTR, "interrupted");
  return error >= 0 && !child_succeeded(&child, problem) ? -EIO : error;
}

static int count_events(const char *events, char *const *command, struct perf_figures *ret,
                        struct problem *problem) {
  const char *words[6 + COMMAND_WORDS_MAX + 1] = {"perf", "stat", "-x;", "-e", events, "--"};
  for (size_t i = 0; i < COMMAND_WORDS_MAX && command[i]; i++)
    words[6 + i] = command[i];
  CLEANUP_CLOSE int fd = memfd_create("perf-stat", MFD_CLOEXEC);
  if (fd < 0)
    return problem_set(problem, -errno, "memfd_create: %s", strerror(errno));
  int error = run_to_end((char *const *)words, fd, problem);
  if (error < 0)
    return error;
  char output[16 * KIB];
  ssize_t size = pread(fd, output, sizeof output - 1, 0);
  output[LARGER(size, 0)] = '\0';
  read_figures(output, ret);
  return isnan(ret->ipc) ? problem_set(problem, -EIO, "perf counted no cycles") : 0;
}

int perf_stat(char *const *command, struct perf_figures *ret, struct problem *problem) {
  int error = count_events(TOPDOWN_EVENTS "," PLAIN_EVENTS, command, ret, problem);
  /* perf knows those names only where the CPU has the metrics register. */
  return error == -EIO ? count_events(PLAIN_EVENTS, command, ret, problem) : error;
}
