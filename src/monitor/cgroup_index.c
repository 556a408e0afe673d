#include "monitor/cgroup_index.h"

#include "base/clock.h"
#include "base/drops.h"

#include <string.h>

#define CGROUPS_PER_SCOPE_MAX 1024
/* Ids outlive their cgroups here, for the samples still in the rings; this many clears them. */
#define IDS_MAX 65536
#define SCAN_SPACING_NS (250 * NS_PER_MS)

void cgroup_index_deinit(struct cgroup_index *index) {
  cgroup_list_deinit(&index->scopes);
  table_deinit(&index->scope_by_id);
  *index = (struct cgroup_index){0};
}

static bool same_cgroups(const struct cgroup_list *a, const struct cgroup_list *b) {
  if (a->count != b->count)
    return false;
  for (size_t i = 0; i < a->count; i++)
    if (a->items[i].id != b->items[i].id)
      return false;
  return true;
}

int cgroup_index_set_scopes(struct cgroup_index *index, const struct cgroup_list *scopes) {
  if (same_cgroups(&index->scopes, scopes) && index->scope_by_id.count < IDS_MAX)
    return 0;
  cgroup_index_deinit(index);
  return cgroup_list_copy(scopes, &index->scopes);
}

static int scan_scope(struct cgroup_index *index, char *scope) {
  struct cgroup_list tree = {0};
  int error = cgroup_list_add_tree(&tree, scope, CGROUPS_PER_SCOPE_MAX);
  if (tree.count == CGROUPS_PER_SCOPE_MAX)
    drops_add(DROP_CGROUPS, 1);
  for (size_t i = 0; error == 0 && i < tree.count; i++) {
    const char *known = table_get(&index->scope_by_id, tree.items[i].id);
    if (!known || strlen(known) < strlen(scope))
      error = table_put(&index->scope_by_id, tree.items[i].id, scope);
  }
  cgroup_list_deinit(&tree);
  return error;
}

const char *cgroup_index_find(struct cgroup_index *index, uint64_t id) {
  const char *scope = table_get(&index->scope_by_id, id);
  /* Ids only grow, so one below an id that we have sought existed at that scan and lies outside. */
  if (scope || id <= index->highest_id_sought || !index->scopes.count)
    return scope;
  uint64_t now_ns = clock_monotonic_ns();
  if (now_ns - index->last_scan_ns < SCAN_SPACING_NS)
    return NULL;
  index->last_scan_ns = now_ns;
  int error = 0;
  for (size_t i = 0; error == 0 && i < index->scopes.count; i++)
    error = scan_scope(index, index->scopes.items[i].path);
  if (error == 0)
    index->highest_id_sought = id;
  return table_get(&index->scope_by_id, id);
}
