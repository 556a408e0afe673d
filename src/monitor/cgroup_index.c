#include "monitor/cgroup_index.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"
#include "profile/profile.h"

#define TABLE_MAX_BYTES (2 * MIB)
#define CGROUPS_PER_SCAN_ROOT_MAX 1024
#define SCAN_SPACING_MIN_NS (250 * NS_PER_MS)
/* However fast cgroups come and go, scanning takes at most this part of a CPU. */
#define SCAN_CPU_DIVISOR 200

void cgroup_index_init(struct cgroup_index *index) {
  *index = (struct cgroup_index){0};
  intern_init(&index->path_by_id, sizeof(uint32_t), TABLE_MAX_BYTES);
  intern_init(&index->paths, 0, TABLE_MAX_BYTES);
}

static void forget_paths(struct cgroup_index *index) {
  intern_deinit(&index->path_by_id);
  intern_deinit(&index->paths);
}

void cgroup_index_deinit(struct cgroup_index *index) {
  cgroup_list_deinit(&index->scopes);
  forget_paths(index);
}

/* `path` is NULL for a cgroup that cannot be found, so that it is not sought at every sample. */
static int remember(struct cgroup_index *index, uint64_t id, const char *path) {
  const char *label = "";
  if (path)
    label = path[0] ? path : PROFILE_ROOT_CGROUP;
  uint32_t text, entry;
  int error = intern_add(&index->paths, label, strlen(label), &text);
  if (error >= 0)
    error = intern_add(&index->path_by_id, &id, sizeof id, &entry);
  if (error < 0) {
    forget_paths(index);
    return error;
  }
  *(uint32_t *)intern_value(&index->path_by_id, entry) = text;
  return 0;
}

int cgroup_index_set_scopes(struct cgroup_index *index, const struct cgroup_list *scopes) {
  struct cgroup_list copy;
  int error = cgroup_list_copy(scopes, &copy);
  if (error < 0)
    return error;
  cgroup_list_deinit(&index->scopes);
  index->scopes = copy;
  for (size_t i = 0; i < scopes->count; i++)
    remember(index, scopes->items[i].id, scopes->items[i].path);
  return 0;
}

static int scan_tree(struct cgroup_index *index, const char *root) {
  struct cgroup_list tree = {0};
  int error = cgroup_list_add_tree(&tree, root, CGROUPS_PER_SCAN_ROOT_MAX);
  if (tree.count == CGROUPS_PER_SCAN_ROOT_MAX)
    drops_add(DROP_CGROUPS, 1);
  for (size_t i = 0; error == 0 && i < tree.count; i++)
    error = remember(index, tree.items[i].id, tree.items[i].path);
  cgroup_list_deinit(&tree);
  return error;
}

/* Returns whether every cgroup within reach is now known. */
static bool scan_if_due(struct cgroup_index *index) {
  uint64_t now_ns = clock_monotonic_ns();
  if (now_ns < index->next_scan_ns)
    return false;
  uint64_t cpu_before_ns = clock_thread_cpu_ns();
  int error = 0;
  for (size_t i = 0; error == 0 && i < index->scopes.count; i++)
    error = scan_tree(index, index->scopes.items[i].path);
  if (error == 0)
    error = scan_tree(index, "");
  uint64_t cpu_ns = clock_thread_cpu_ns() - cpu_before_ns;
  index->next_scan_ns = now_ns + LARGER(SCAN_SPACING_MIN_NS, SCAN_CPU_DIVISOR * cpu_ns);
  return error == 0;
}

static bool is_passing_shortage(int error) {
  return error == -ENOMEM || error == -EMFILE || error == -ENFILE;
}

static void seek(struct cgroup_index *index, uint64_t id) {
  if (!index->must_scan) {
    CLEANUP_FREE char *path = NULL;
    int error = cgroup_path_of_id(id, &path);
    if (!error || error == -ESTALE)
      remember(index, id, path);
    else if (!is_passing_shortage(error))
      index->must_scan = true;
  }
  uint32_t entry;
  if (index->must_scan && scan_if_due(index) &&
      !intern_find(&index->path_by_id, &id, sizeof id, &entry))
    remember(index, id, NULL);
}

const char *cgroup_index_find(struct cgroup_index *index, uint64_t id) {
  uint32_t entry;
  if (!id)
    return NULL;
  if (!intern_find(&index->path_by_id, &id, sizeof id, &entry)) {
    seek(index, id);
    if (!intern_find(&index->path_by_id, &id, sizeof id, &entry))
      return NULL;
  }
  uint32_t text = *(const uint32_t *)intern_value(&index->path_by_id, entry);
  const char *label = intern_key(&index->paths, text, NULL);
  return label[0] ? label : NULL;
}
