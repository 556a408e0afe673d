/* Finds the Cgroup scope of a sample, which carries only the id of its own cgroup. */
#pragma once

#include "base/table.h"
#include "kernel/cgroups.h"

/* All zero has no scopes. */
struct cgroup_index {
  struct cgroup_list scopes;
  struct table scope_by_id;
  uint64_t highest_id_sought, last_scan_ns;
};

void cgroup_index_deinit(struct cgroup_index *index);
/* Copies `scopes`. On failure there are none. */
int cgroup_index_set_scopes(struct cgroup_index *index, const struct cgroup_list *scopes);
/* The path of the innermost scope that holds that cgroup, or NULL. */
const char *cgroup_index_find(struct cgroup_index *index, uint64_t id);
