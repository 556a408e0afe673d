#include "kernel/target.h"

#include "base/array.h"
#include "base/file.h"
#include "kernel/cgroups.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct process_status {
  pid_t pid, parent;
  uint64_t start_time;
  bool ended;
};

struct pid_list {
  pid_t *items;
  size_t count, capacity;
};

static int read_status(pid_t pid, struct process_status *ret) {
  char path[64], state;
  long threads;
  CLEANUP_FREE char *text = NULL;
  snprintf(path, sizeof path, "/proc/%d/stat", pid);
  int error = file_read(path, 8 * KIB, &text, NULL);
  if (error < 0)
    return error;
  /* The name before this may hold anything, newlines and brackets too. Fields: proc_pid_stat(5). */
  const char *after_name = strrchr(text, ')');
  if (!after_name || sscanf(after_name,
                            ") %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s "
                            "%ld %*s %" SCNu64,
                            &state, &ret->parent, &threads, &ret->start_time) != 4)
    return -EINVAL;
  ret->pid = pid;
  ret->ended = (state == 'Z' || state == 'X') && threads <= 1;
  return 0;
}

static bool is_gone(int error) {
  return error == -ENOENT || error == -ESRCH;
}

void target_pin(struct target *target) {
  if (target->kind != TARGET_PID)
    return;
  struct process_status status = {.start_time = UINT64_MAX};
  int error = read_status(target->pid, &status);
  target->pinned = error == 0 || is_gone(error);
  target->start_time = status.start_time;
}

static int identify_process(const struct target *target, uint64_t *ret, struct diagnosis *why) {
  pid_t pid = target->pid;
  struct process_status status;
  int error = read_status(pid, &status);
  if (error == 0 && !status.ended && (!target->pinned || status.start_time == target->start_time)) {
    *ret = status.start_time;
    return 0;
  }
  if (error < 0 && !is_gone(error)) {
    diagnosis_set(why, FEATURE_BROKEN, "cannot read /proc/%d/stat: %s", pid, strerror(-error));
    return error;
  }
  diagnosis_set(why, FEATURE_BROKEN, "Target process %d is not running", pid);
  diagnosis_set_remedy(why,
                       "give a running pid, or use Target \"cgroup\", which survives restarts");
  return -ESRCH;
}

static int identify_cgroup(const char *path, uint64_t *ret, struct diagnosis *why) {
  CLEANUP_CLOSE int fd = cgroup_open(path, ret);
  if (fd >= 0)
    return 0;
  if (fd == -ENODEV) {
    diagnosis_set(why, FEATURE_BROKEN, "Target \"cgroup\" needs cgroup v2, which is not mounted");
    diagnosis_set_remedy(why, "boot with systemd.unified_cgroup_hierarchy=1");
  } else {
    diagnosis_set(why, FEATURE_BROKEN, "cannot open Target cgroup \"%s\": %s", path, strerror(-fd));
    diagnosis_set_remedy(why, "give its path below the cgroup v2 mount; it is looked for again "
                              "each interval");
  }
  return fd;
}

int target_identify(const struct target *target, uint64_t *ret, struct diagnosis *why) {
  if (target->kind == TARGET_PID)
    return identify_process(target, ret, why);
  if (target->kind == TARGET_CGROUP)
    return identify_cgroup(target->cgroup, ret, why);
  *ret = 0;
  return 0;
}

static int pid_list_add(struct pid_list *list, pid_t pid) {
  if (array_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items) < 0)
    return -ENOMEM;
  list->items[list->count++] = pid;
  return 0;
}

static int add_numbered_entries(const char *path, struct pid_list *list) {
  DIR *directory = opendir(path);
  if (!directory)
    return -errno;
  int error = 0;
  for (struct dirent *entry = readdir(directory); entry && error == 0; entry = readdir(directory)) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (pid > 0)
      error = pid_list_add(list, pid);
  }
  closedir(directory);
  return error;
}

/* Walks all of /proc, since /proc/PID/task/TID/children is a kernel option. */
static int list_family(pid_t root, struct pid_list *family) {
  struct pid_list all = {0};
  int error = add_numbered_entries("/proc", &all);
  CLEANUP_FREE pid_t *pids = all.items;
  CLEANUP_FREE struct process_status *statuses = calloc(all.count + 1, sizeof *statuses);
  if (error < 0)
    return error;
  if (!statuses)
    return -ENOMEM;
  for (size_t i = 0; i < all.count; i++)
    if (read_status(pids[i], &statuses[i]) == -ENOMEM)
      return -ENOMEM;
  error = pid_list_add(family, root);
  for (size_t member = 0; error == 0 && member < family->count; member++) {
    for (size_t i = 0; error == 0 && i < all.count; i++) {
      if (statuses[i].parent == family->items[member] && pids[i] != root) {
        statuses[i].parent = 0; /* a reused pid must not close a loop */
        error = pid_list_add(family, pids[i]);
      }
    }
  }
  return error;
}

static void keep_cgroup_members(struct pid_list *list, const char *cgroup) {
  size_t kept = 0;
  for (size_t i = 0; i < list->count; i++) {
    CLEANUP_FREE char *path = NULL;
    if (cgroup_of_process(list->items[i], &path) == 0 && cgroup_contains(cgroup, path))
      list->items[kept++] = list->items[i];
  }
  list->count = kept;
}

bool target_may_be_out_of_sight(const struct target *target) {
  struct stat status;
  return target->kind != TARGET_PID && stat("/proc/self/ns/pid", &status) == 0 &&
         status.st_ino != HOST_PID_NAMESPACE_INODE;
}

int target_list_processes(const struct target *target, pid_t **ret, size_t *ret_count) {
  struct pid_list list = {0};
  int error = target->kind == TARGET_PID ? list_family(target->pid, &list)
                                         : add_numbered_entries("/proc", &list);
  if (error < 0) {
    free(list.items);
    return error;
  }
  if (target->kind == TARGET_CGROUP)
    keep_cgroup_members(&list, target->cgroup);
  *ret = list.items;
  *ret_count = list.count;
  return 0;
}

int target_list_threads(pid_t pid, pid_t **ret, size_t *ret_count) {
  struct pid_list family = {0}, threads = {0};
  int error = list_family(pid, &family);
  for (size_t i = 0; error == 0 && i < family.count; i++) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", family.items[i]);
    error = add_numbered_entries(path, &threads);
    if (is_gone(error))
      error = i == 0 ? -ESRCH : 0;
  }
  free(family.items);
  if (error < 0) {
    free(threads.items);
    return error;
  }
  *ret = threads.items;
  *ret_count = threads.count;
  return 0;
}
