#include "waits/pressure.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

/* Also a link to "cpu,cpuacct", where those two are mounted together. */
#define V1_CPU_MOUNT "/sys/fs/cgroup/cpu"
#define TEXT_SIZE 1024

const char *pressure_name(enum pressure_kind kind) {
  static const char *const names[PRESSURE_COUNT] = {
      [PRESSURE_CPU_SOME] = "cpu_some",
      [PRESSURE_MEMORY_SOME] = "memory_some",
      [PRESSURE_MEMORY_FULL] = "memory_full",
      [PRESSURE_IO_SOME] = "io_some",
      [PRESSURE_IO_FULL] = "io_full",
      [PRESSURE_THROTTLED] = "throttled",
      [PRESSURE_STEAL] = "steal",
  };
  return names[kind];
}

/* The start of a file; empty when it cannot be read. */
static void read_start(int directory, const char *name, char ret[TEXT_SIZE]) {
  CLEANUP_CLOSE int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
  ssize_t size = fd < 0 ? 0 : read(fd, ret, TEXT_SIZE - 1);
  ret[LARGER(size, 0)] = '\0';
}

/* A line of Documentation/accounting/psi.rst: "some avg10=0.00 ... total=MICROSECONDS". */
static struct running_share parse_stall(const char *text, const char *line_name) {
  struct running_share stall = {.whole = clock_monotonic_ns() / 1000};
  const char *line = strstr(text, line_name);
  stall.known = line && sscanf(line, "%*s %*s %*s %*s total=%" SCNu64, &stall.part) == 1;
  return stall;
}

static void read_stalls(int directory, const char *cpu, const char *memory, const char *io,
                        struct pressure *ret) {
  char text[TEXT_SIZE];
  read_start(directory, cpu, text);
  ret->stalls[PRESSURE_CPU_SOME] = parse_stall(text, "some ");
  read_start(directory, memory, text);
  ret->stalls[PRESSURE_MEMORY_SOME] = parse_stall(text, "some ");
  ret->stalls[PRESSURE_MEMORY_FULL] = parse_stall(text, "full ");
  read_start(directory, io, text);
  ret->stalls[PRESSURE_IO_SOME] = parse_stall(text, "some ");
  ret->stalls[PRESSURE_IO_FULL] = parse_stall(text, "full ");
}

static void read_host_stalls(struct pressure *ret) {
  read_stalls(AT_FDCWD, "/proc/pressure/cpu", "/proc/pressure/memory", "/proc/pressure/io", ret);
}

/* Both versions of cpu.stat have these two lines in a row, if the cpu controller is on. */
static struct running_share read_quota(int directory, const char *path) {
  char text[TEXT_SIZE];
  read_start(directory, path, text);
  struct running_share quota = {0};
  const char *lines = strstr(text, "nr_periods ");
  quota.known = lines && sscanf(lines, "nr_periods %" SCNu64 " nr_throttled %" SCNu64, &quota.whole,
                                &quota.part) == 2;
  return quota;
}

static size_t depth_of(const char *path) {
  size_t depth = *path ? 1 : 0;
  for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
    depth++;
  return depth;
}

/* A quota on a slice or a pod holds back all that is below it. The mount's own level counts too,
 * since in a container that is the container. Returns whether any level has the controller. */
static bool read_quotas(int directory, const char *path, struct pressure *ret) {
  struct stat status;
  if (fstat(directory, &status) < 0)
    return false;
  ret->quota_id = status.st_ino;
  bool found = false;
  char file[QUOTA_LEVELS_MAX * sizeof "../" + sizeof "cpu.stat"], *end = file;
  for (size_t level = 0; level <= depth_of(path) && level < QUOTA_LEVELS_MAX; level++) {
    stpcpy(end, "cpu.stat");
    ret->quotas[level] = read_quota(directory, file);
    found |= ret->quotas[level].known;
    end = stpcpy(end, "../");
  }
  return found;
}

static bool lists_cpu(char *controllers) {
  for (const char *name; (name = strsep(&controllers, ","));)
    if (strcmp(name, "cpu") == 0)
      return true;
  return false;
}

/* Lines of /proc/PID/cgroup are "ID:CONTROLLERS:/PATH". */
static int find_v1_cgroup(pid_t pid, char ret[PATH_MAX]) {
  char file[64];
  CLEANUP_FREE char *text = NULL;
  snprintf(file, sizeof file, "/proc/%d/cgroup", pid);
  int error = file_read(file, 64 * KIB, &text, NULL);
  if (error < 0)
    return error;
  for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (line && *line == '/' && lists_cpu(controllers)) {
      snprintf(ret, PATH_MAX, "%s", line + 1);
      return 0;
    }
  }
  return -ENODEV;
}

/* 0 when the cgroup itself has no process. */
static pid_t first_member(int directory) {
  char text[TEXT_SIZE];
  read_start(directory, "cgroup.procs", text);
  return (pid_t)strtol(text, NULL, 10);
}

/* On a hybrid host the quota is in a hierarchy of its own, which only a process leads to. A cgroup
 * without one has its namesake there, as systemd arranges. */
static void read_v1_quotas(int v2_directory, const char *v2_path, pid_t member,
                           struct pressure *ret) {
  CLEANUP_CLOSE int mount = open(V1_CPU_MOUNT, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (mount < 0)
    return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s", v2_path);
  if (!member)
    member = first_member(v2_directory);
  if (member && find_v1_cgroup(member, path) < 0)
    return;
  CLEANUP_CLOSE int directory = openat(mount, *path ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (directory >= 0)
    read_quotas(directory, path, ret);
}

/* `member` is 0 when any of its processes will do. */
static void read_cgroup(const char *path, pid_t member, struct pressure *ret) {
  CLEANUP_CLOSE int directory = cgroup_open(path, &ret->cgroup_id);
  if (directory < 0)
    return;
  read_stalls(directory, "cpu.pressure", "memory.pressure", "io.pressure", ret);
  if (!read_quotas(directory, path, ret))
    read_v1_quotas(directory, path, member, ret);
}

void pressure_read_cgroup(const char *path, struct pressure *ret) {
  *ret = (struct pressure){0};
  read_cgroup(path, 0, ret);
}

/* The first line of proc_stat(5) sums all CPUs. Steal is its eighth column, and the two after it
 * are counted in others already. */
static struct running_share read_steal(void) {
  enum { COLUMNS = 8 };
  char text[TEXT_SIZE], *at = text + strlen("cpu ");
  read_start(AT_FDCWD, "/proc/stat", text);
  struct running_share steal = {.known = starts_with(text, "cpu ")};
  for (int column = 0; steal.known && column < COLUMNS; column++) {
    steal.part = strtoull(at, &at, 10);
    steal.whole += steal.part;
  }
  return steal;
}

void pressure_read_target(const struct target *target, struct pressure *ret) {
  *ret = (struct pressure){.steal = read_steal()};
  CLEANUP_FREE char *path = NULL;
  if (target->kind == TARGET_HOST)
    read_host_stalls(ret);
  else if (target->kind == TARGET_CGROUP)
    read_cgroup(target->cgroup, 0, ret);
  else if (cgroup_of_process(target->pid, &path) == 0)
    read_cgroup(path, target->pid, ret);
}

static double percent_between(struct running_share before, struct running_share after) {
  if (!before.known || !after.known || after.part < before.part || after.whole <= before.whole)
    return NAN;
  return fmin(100 * (double)(after.part - before.part) / (double)(after.whole - before.whole), 100);
}

/* Periods pass only while a cgroup with a quota runs. One that has had some and is idle now reads
 * 0, so that an alert can clear. */
static double throttled_between(struct running_share before, struct running_share after) {
  bool idle = before.known && after.known && after.whole && after.whole == before.whole;
  return idle ? 0 : percent_between(before, after);
}

void pressure_between(const struct pressure *before, const struct pressure *after,
                      double ret[PRESSURE_COUNT]) {
  for (enum pressure_kind kind = 0; kind < PRESSURE_COUNT; kind++)
    ret[kind] = NAN;
  ret[PRESSURE_STEAL] = percent_between(before->steal, after->steal);
  if (before->cgroup_id != after->cgroup_id)
    return;
  for (size_t i = 0; i < ARRAY_LENGTH(after->stalls); i++)
    ret[i] = percent_between(before->stalls[i], after->stalls[i]);
  if (before->quota_id != after->quota_id)
    return;
  for (size_t level = 0; level < QUOTA_LEVELS_MAX; level++)
    ret[PRESSURE_THROTTLED] = fmax(ret[PRESSURE_THROTTLED],
                                   throttled_between(before->quotas[level], after->quotas[level]));
}
