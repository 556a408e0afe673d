#include "cli/jit_hints.h"

#include "base/file.h"
#include "base/lines.h"
#include "kernel/proc_status.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

static const struct runtime {
  const char *name, *remedy;
  const char *files[3]; /* patterns, of which it maps one */
} runtimes[JIT_RUNTIME_COUNT] = {
    {"node",
     "start it with --perf-basic-prof --interpreted-frames-native-stack",
     {"*/node", "*/nodejs", "*/libnode.so*"}},
    {".NET", "start it with DOTNET_PerfMapEnabled=1 in its environment", {"*/libcoreclr.so"}},
    {"Erlang", "start it with +JPperf true, for instance through ERL_FLAGS", {"*/beam.smp"}},
};

struct maps_scan {
  const struct runtime *runtime;
  bool has_jitdump;
};

static int look_at_mapping(char *line, void *context) {
  struct maps_scan *scan = context;
  char permissions[5];
  char *path = strchr(line, '/');
  if (!path || sscanf(line, "%*s %4s", permissions) != 1 || !strchr(permissions, 'x'))
    return 0;
  char *deleted = strstr(path, " (deleted)");
  if (deleted)
    *deleted = '\0';
  if (fnmatch("*/jit-*.dump", path, 0) == 0)
    scan->has_jitdump = true;
  for (const struct runtime *runtime = runtimes; runtime < runtimes + JIT_RUNTIME_COUNT; runtime++)
    for (size_t i = 0; i < ARRAY_LENGTH(runtime->files) && runtime->files[i]; i++)
      if (fnmatch(runtime->files[i], path, 0) == 0)
        scan->runtime = runtime;
  return 0;
}

/* A process names its map by the pid that it has in its own namespace. */
static bool lacks_perf_map(pid_t pid) {
  struct proc_status status;
  if (proc_status_read(pid, pid, &status) < 0 || !status.own_id)
    return false;
  char path[80];
  snprintf(path, sizeof path, "/proc/%d/root/tmp/perf-%u.map", pid, status.own_id);
  return access(path, F_OK) < 0 && errno == ENOENT;
}

/* NULL for a process that needs no hint. */
static const struct runtime *nameless_runtime(pid_t pid) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/maps", pid);
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  struct maps_scan scan = {0};
  if (fd < 0 || lines_read(fd, UINT64_MAX, false, look_at_mapping, &scan) < 0)
    return NULL;
  return scan.runtime && !scan.has_jitdump && lacks_perf_map(pid) ? scan.runtime : NULL;
}

static void count_process(struct jit_hints *hints, const struct runtime *runtime, pid_t pid) {
  size_t index = 0;
  while (index < hints->count && hints->items[index].runtime != runtime->name)
    index++;
  if (index == hints->count)
    hints->items[hints->count++] =
        (struct jit_hint){.runtime = runtime->name, .remedy = runtime->remedy, .first_pid = pid};
  hints->items[index].processes++;
}

int jit_hints_find(const struct target *target, struct jit_hints *ret) {
  CLEANUP_FREE pid_t *pids = NULL;
  size_t count = 0;
  *ret = (struct jit_hints){0};
  int error = target_list_processes(target, &pids, &count);
  for (size_t i = 0; i < count; i++) {
    const struct runtime *runtime = nameless_runtime(pids[i]);
    if (runtime)
      count_process(ret, runtime, pids[i]);
  }
  return error;
}
