#include "kernel/cgroups.h"

#include "base/drops.h"
#include "base/file.h"
#include "kernel/cgroup_namespace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* Bounds the work of one glob on a host where anyone may create cgroups. */
#define MATCHES_MAX 8192
/* FILEID_KERNFS, from linux/exportfs.h. */
#define KERNFS_HANDLE_TYPE 0xfe

/* systemd and container runtimes mount it in one of these two places. */
static int open_mount(void) {
  static const char *const places[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
  for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
    struct statfs filesystem;
    if (statfs(places[i], &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC) {
      int fd = open(places[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
      return fd < 0 ? negative_errno() : fd;
    }
  }
  return -ENODEV;
}

int cgroup_open(const char *path, uint64_t *ret_id) {
  CLEANUP_CLOSE int mount = open_mount();
  if (mount < 0)
    return mount;
  path += strspn(path, "/");
  int fd = openat(mount, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0)
    return negative_errno();
  struct stat status;
  if (fstat(fd, &status) < 0) {
    int error = negative_errno();
    close(fd);
    return error;
  }
  if (ret_id)
    *ret_id = status.st_ino;
  return fd;
}

int cgroup_of_process_as_seen(pid_t pid, char **ret) {
  char path[64];
  CLEANUP_FREE char *text = NULL;
  snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
  int error = file_read(path, 64 * KIB, &text, NULL);
  if (error < 0)
    return error;
  for (char *rest = text; rest;) {
    const char *line = strsep(&rest, "\n");
    if (starts_with(line, "0::/")) {
      *ret = strdup(line + 4);
      return *ret ? 0 : -ENOMEM;
    }
  }
  return -ENODEV;
}

int cgroup_of_process(pid_t pid, char **ret) {
  CLEANUP_FREE char *seen = NULL;
  int error = cgroup_of_process_as_seen(pid, &seen);
  return error < 0 ? error : cgroup_path_from_namespace(seen, ret);
}

static int read_path(int fd, char ret[PATH_MAX]) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t length = readlink(link, ret, PATH_MAX - 1);
  if (length < 0)
    return errno == ENAMETOOLONG ? -ESTALE : negative_errno();
  ret[length] = '\0';
  return 0;
}

/* A cgroup's id is its file handle, and the name of an open directory is its path. */
int cgroup_path_of_id(uint64_t id, char **ret) {
  CLEANUP_CLOSE int mount = cgroup_open("", NULL);
  if (mount < 0)
    return mount;
  alignas(struct file_handle) char bytes[sizeof(struct file_handle) + sizeof id];
  struct file_handle *handle = (struct file_handle *)bytes;
  handle->handle_bytes = sizeof id;
  handle->handle_type = KERNFS_HANDLE_TYPE;
  memcpy(handle->f_handle, &id, sizeof id);
  CLEANUP_CLOSE int cgroup = open_by_handle_at(mount, handle, O_PATH | O_CLOEXEC);
  if (cgroup < 0)
    return errno == ENOENT ? -ESTALE : negative_errno();
  char root[PATH_MAX], path[PATH_MAX];
  int error = read_path(mount, root);
  if (!error)
    error = read_path(cgroup, path);
  if (error < 0)
    return error;
  if (!cgroup_contains(root, path))
    return -ESTALE;
  const char *below = path + strlen(root);
  *ret = strdup(below + strspn(below, "/"));
  return *ret ? 0 : -ENOMEM;
}

/* Only the lines of v1 hierarchies name their controllers. */
bool cgroup_ids_of_samples_are_v2(void) {
  CLEANUP_FREE char *text = NULL;
  if (file_read("/proc/self/cgroup", 64 * KIB, &text, NULL) < 0)
    return true;
  return !strstr(text, "perf_event:") && !strstr(text, "perf_event,");
}

bool cgroup_contains(const char *ancestor, const char *path) {
  size_t length = strlen(ancestor);
  return length == 0 ||
         (strncmp(ancestor, path, length) == 0 && (path[length] == '\0' || path[length] == '/'));
}

void cgroup_list_deinit(struct cgroup_list *list) {
  for (size_t i = 0; i < list->count; i++)
    free(list->items[i].path);
  free(list->items);
  *list = (struct cgroup_list){0};
}

static int list_add(struct cgroup_list *list, const char *path, uint64_t id) {
  if (array_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items) < 0)
    return -ENOMEM;
  char *copy = strdup(path);
  if (!copy)
    return -ENOMEM;
  list->items[list->count++] = (struct cgroup){.path = copy, .id = id};
  return 0;
}

int cgroup_list_copy(const struct cgroup_list *list, struct cgroup_list *ret) {
  struct cgroup_list copy = {0};
  for (size_t i = 0; i < list->count; i++) {
    if (list_add(&copy, list->items[i].path, list->items[i].id) < 0) {
      cgroup_list_deinit(&copy);
      return -ENOMEM;
    }
  }
  *ret = copy;
  return 0;
}

/* Cgroups come and go while we look, and a host may have none at all. */
static int unless_absent(int error) {
  return error == -ENOENT || error == -ENODEV || error == -EACCES || error == -ENOTDIR ? 0 : error;
}

static int add_if_present(struct cgroup_list *list, const char *path) {
  uint64_t id = 0;
  CLEANUP_CLOSE int fd = cgroup_open(path, &id);
  return fd < 0 ? unless_absent(fd) : list_add(list, path, id);
}

static bool is_matching_child(const struct dirent *entry, const char *pattern) {
  const char *name = entry->d_name;
  if (entry->d_type != DT_DIR || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
    return false;
  /* systemd escapes with backslashes, so here they are ordinary characters. */
  return fnmatch(pattern, name, FNM_NOESCAPE) == 0;
}

static int add_children(struct cgroup_list *list, const char *parent, const char *pattern,
                        size_t max_count) {
  int fd = cgroup_open(parent, NULL);
  if (fd < 0)
    return unless_absent(fd);
  DIR *directory = fdopendir(fd);
  if (!directory) {
    close(fd);
    return -ENOMEM;
  }
  int error = 0;
  while (error == 0 && list->count < max_count) {
    const struct dirent *entry = readdir(directory);
    if (!entry)
      break;
    if (!is_matching_child(entry, pattern))
      continue;
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s%s%s", parent, *parent ? "/" : "", entry->d_name);
    if (length < (int)sizeof path)
      error = list_add(list, path, entry->d_ino);
  }
  closedir(directory);
  return error;
}

int cgroup_list_add_tree(struct cgroup_list *list, const char *path, size_t max_count) {
  size_t root = list->count;
  if (root >= max_count)
    return 0;
  int error = add_if_present(list, path);
  for (size_t i = root; error == 0 && i < list->count && list->count < max_count; i++)
    error = add_children(list, list->items[i].path, "*", max_count);
  return error;
}

/* Descends one component of the glob at a time. */
static int add_matches(struct cgroup_list *matches, const char *glob) {
  CLEANUP_FREE char *components = strdup(glob);
  struct cgroup_list level = {0};
  int error = components ? add_if_present(&level, "") : -ENOMEM;
  for (char *rest = components; error == 0 && rest;) {
    const char *pattern = strsep(&rest, "/");
    if (!*pattern)
      continue;
    struct cgroup_list below = {0};
    for (size_t i = 0; error == 0 && i < level.count; i++)
      error = add_children(&below, level.items[i].path, pattern, MATCHES_MAX);
    cgroup_list_deinit(&level);
    level = below;
  }
  for (size_t i = 0; error == 0 && i < level.count; i++)
    error = list_add(matches, level.items[i].path, level.items[i].id);
  cgroup_list_deinit(&level);
  return error;
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(((const struct cgroup *)a)->path, ((const struct cgroup *)b)->path);
}

static const struct cgroup *find_path(const struct cgroup_list *list, const char *path) {
  for (size_t i = 0; i < list->count; i++)
    if (strcmp(list->items[i].path, path) == 0)
      return &list->items[i];
  return NULL;
}

static int choose_members(const struct cgroup_list *old, const struct cgroup_list *sorted_matches,
                          size_t max_count, struct cgroup_list *chosen) {
  int error = 0;
  for (size_t i = 0; error == 0 && i < old->count; i++) {
    const struct cgroup *match = find_path(sorted_matches, old->items[i].path);
    if (match)
      error = list_add(chosen, match->path, match->id);
  }
  for (size_t i = 0; error == 0 && i < sorted_matches->count; i++) {
    const struct cgroup *match = &sorted_matches->items[i];
    if ((i > 0 && compare_paths(match - 1, match) == 0) || find_path(old, match->path))
      continue;
    if (chosen->count < max_count)
      error = list_add(chosen, match->path, match->id);
    else
      drops_add(DROP_CGROUPS, 1);
  }
  return error;
}

int cgroup_list_match(struct cgroup_list *list, const struct string_list *globs, size_t max_count) {
  struct cgroup_list matches = {0}, chosen = {0};
  int error = 0;
  for (size_t i = 0; error == 0 && i < globs->count; i++)
    error = add_matches(&matches, globs->items[i]);
  if (error == 0 && matches.count) {
    qsort(matches.items, matches.count, sizeof *matches.items, compare_paths);
    error = choose_members(list, &matches, max_count, &chosen);
  }
  cgroup_list_deinit(&matches);
  if (error < 0) {
    cgroup_list_deinit(&chosen);
    return error;
  }
  cgroup_list_deinit(list);
  *list = chosen;
  return 0;
}
