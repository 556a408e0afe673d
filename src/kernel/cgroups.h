/* Finding cgroups of the v2 hierarchy. Paths are relative to its mount, with no outer slash. */
#pragma once

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct cgroup {
  char *path;
  uint64_t id; /* the directory's inode, as in PERF_SAMPLE_CGROUP; new after a restart */
};

/* All zero is empty. */
struct cgroup_list {
  struct cgroup *items;
  size_t count, capacity;
};

/* A descriptor for PERF_FLAG_PID_CGROUP, which may be closed once the events are open.
 * -ENODEV when no v2 hierarchy is mounted. `ret_id` is optional. */
int cgroup_open(const char *path, uint64_t *ret_id);
/* The caller frees `*ret`. */
int cgroup_of_process(pid_t pid, char **ret);
/* The same, but from the root of our cgroup namespace. */
int cgroup_of_process_as_seen(pid_t pid, char **ret);
/* The caller frees `*ret`. It takes CAP_DAC_READ_SEARCH, and is -ESTALE for a cgroup that has been
 * removed or lies outside of our mount. */
int cgroup_path_of_id(uint64_t id, char **ret);
/* False where the perf_event controller is in a v1 hierarchy, whose ids a sample would then have.
 */
bool cgroup_ids_of_samples_are_v2(void);
/* Whether `path` is `ancestor` or lies below it. */
bool cgroup_contains(const char *ancestor, const char *path);

/* Brings `list` up to date with what the globs match now. Members keep their place while they
 * exist; matches beyond `max_count` are counted as drops. On failure the list is unchanged. */
int cgroup_list_match(struct cgroup_list *list, const struct string_list *globs, size_t max_count);
/* Appends `path` and the cgroups below it, until the list holds `max_count`. */
int cgroup_list_add_tree(struct cgroup_list *list, const char *path, size_t max_count);
int cgroup_list_copy(const struct cgroup_list *list, struct cgroup_list *ret);
void cgroup_list_deinit(struct cgroup_list *list);
