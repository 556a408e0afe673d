#include "perfdata/perf_maps.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

#define TABLE_MAX_BYTES (16 * MIB)
#define MAP_PATH "/tmp/perf-%u.map"

enum map_state {
  MAP_USABLE,
  MAP_ELSEWHERE,
  MAP_MISSING,
  MAP_STRANGERS,
  MAP_OTHER_BOOT,
  MAP_STATES
};

static const char *const reasons[MAP_STATES] = {
    [MAP_ELSEWHERE] =
        "is on the machine that made the capture; report there, or use perf inject --jit",
    [MAP_MISSING] = "does not exist; languages.md has the flag that makes a runtime write it",
    [MAP_STRANGERS] = "belongs to another user; report as that user, or make the file yours",
    [MAP_OTHER_BOOT] = "and the capture are from different boots",
};

struct jit_process {
  bool sampled, has_jitdump;
};

void perf_maps_init(struct perf_maps *maps, bool local, uint64_t captured_ns) {
  *maps = (struct perf_maps){.local = local, .captured_ns = captured_ns};
  intern_init(&maps->by_pid, sizeof(struct jit_process), TABLE_MAX_BYTES);
}

void perf_maps_deinit(struct perf_maps *maps) {
  intern_deinit(&maps->by_pid);
}

static enum map_state examine(const struct perf_maps *maps, uint32_t pid) {
  if (!maps->local)
    return MAP_ELSEWHERE;
  char path[32];
  snprintf(path, sizeof path, MAP_PATH, pid);
  struct stat status;
  if (lstat(path, &status) < 0)
    return MAP_MISSING;
  /* Anyone can create it, and a capture does not say whose the process was. */
  if (status.st_uid != 0 && status.st_uid != geteuid())
    return MAP_STRANGERS;
  /* A map that is newer than the capture is usual: the JVM writes one when it is asked. */
  uint64_t boot_ns = clock_wall_ns() - clock_read_ns(CLOCK_BOOTTIME);
  bool written_since_boot = (uint64_t)status.st_mtime >= boot_ns / NS_PER_S;
  return written_since_boot == (maps->captured_ns >= boot_ns) ? MAP_USABLE : MAP_OTHER_BOOT;
}

/* NULL when there is no room. */
static struct jit_process *find_process(struct perf_maps *maps, uint32_t pid) {
  uint32_t id;
  if (intern_add(&maps->by_pid, &pid, sizeof pid, &id) < 0)
    return NULL;
  return intern_value(&maps->by_pid, id);
}

void perf_maps_note_mapping(struct perf_maps *maps, const struct mapping_record *mapping) {
  struct stat status;
  if (!maps->local || fnmatch("*/jit-*.dump", mapping->path, 0) != 0 ||
      stat(mapping->path, &status) < 0 || status.st_ino != mapping->file.inode)
    return;
  struct jit_process *process = find_process(maps, mapping->pid);
  if (process)
    process->has_jitdump = access(mapping->path, R_OK) == 0;
}

bool perf_maps_admit(uint32_t pid, void *context) {
  struct perf_maps *maps = context;
  struct jit_process *process = find_process(maps, pid);
  if (process)
    process->sampled = true;
  enum map_state state = examine(maps, pid);
  return state == MAP_USABLE || state == MAP_MISSING;
}

void perf_maps_warn_of_omissions(const struct perf_maps *maps) {
  size_t counts[MAP_STATES] = {0};
  uint32_t examples[MAP_STATES] = {0};
  for (uint32_t id = 0; id < maps->by_pid.count; id++) {
    uint32_t pid = *(const uint32_t *)intern_key(&maps->by_pid, id, NULL);
    const struct jit_process *process = intern_value(&maps->by_pid, id);
    enum map_state state = examine(maps, pid);
    if (!process->sampled || (state == MAP_MISSING && process->has_jitdump))
      continue;
    if (!counts[state]++)
      examples[state] = pid;
  }
  for (enum map_state state = MAP_ELSEWHERE; state < MAP_STATES; state++)
    if (counts[state])
      log_message(LOG_LEVEL_WARNING, "left out the names of JIT code in %zu %s: " MAP_PATH " %s",
                  counts[state], counts[state] == 1 ? "process" : "processes, for instance",
                  examples[state], reasons[state]);
}
