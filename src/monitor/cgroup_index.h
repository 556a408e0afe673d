/* Finds the path of a sample's cgroup, of which the sample has only the id. */
#pragma once

#include "base/intern.h"
#include "kernel/cgroups.h"

struct cgroup_index {
  struct cgroup_list scopes;
  /* Ids outlive their cgroups here, for the samples still in the rings, until a table is full. */
  struct intern path_by_id, paths;
  bool must_scan; /* the kernel will not open a cgroup by its id for us */
  uint64_t next_scan_ns;
};

void cgroup_index_init(struct cgroup_index *index);
void cgroup_index_deinit(struct cgroup_index *index);
/* Copies the Cgroup scopes, which a scan visits first. On failure they stay as they were. */
int cgroup_index_set_scopes(struct cgroup_index *index, const struct cgroup_list *scopes);
/* A path as in a profile's labels, or NULL when it is unknown. Lasts until the next call. */
const char *cgroup_index_find(struct cgroup_index *index, uint64_t id);
