#include "kernel/cgroup_namespace.h"

#include "base/file.h"
#include "kernel/cgroups.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* PROC_CGROUP_INIT_INO, from linux/proc_ns.h. */
#define HOST_NAMESPACE_INODE 0xEFFFFFFBU
#define SEARCHED_CGROUPS_MAX 16384

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool root_is_known;
static char namespace_root[PATH_MAX];

static bool in_host_namespace(void) {
  struct stat status;
  return stat("/proc/self/ns/cgroup", &status) < 0 || status.st_ino == HOST_NAMESPACE_INODE;
}

static bool holds_us(const char *cgroup) {
  CLEANUP_CLOSE int directory = cgroup_open(cgroup, NULL);
  char path[64];
  CLEANUP_FREE char *pids = NULL;
  snprintf(path, sizeof path, "/proc/self/fd/%d/cgroup.procs", directory);
  if (directory < 0 || file_read(path, MIB, &pids, NULL) < 0)
    return false;
  for (char *rest = pids; rest;)
    if (strtol(strsep(&rest, "\n"), NULL, 10) == getpid())
      return true;
  return false;
}

/* False at the mount itself. */
static bool move_to_parent(char *path) {
  if (!*path)
    return false;
  char *slash = strrchr(path, '/');
  *(slash ? slash : path) = '\0';
  return true;
}

/* No file names the levels above a namespace. So look for our own cgroup in the mount, and go up as
 * far as we are below the namespace's root. */
static int find_root(char ret[PATH_MAX]) {
  CLEANUP_FREE char *own = NULL;
  struct cgroup_list all = {0};
  int error = cgroup_of_process_as_seen(getpid(), &own);
  if (error == 0)
    error = cgroup_list_add_tree(&all, "", SEARCHED_CGROUPS_MAX);
  for (size_t i = 0; error == 0 && i < all.count; i++) {
    if (holds_us(all.items[i].path)) {
      snprintf(ret, PATH_MAX, "%s", all.items[i].path);
      break;
    }
  }
  cgroup_list_deinit(&all);
  if (error < 0)
    return error;
  while (move_to_parent(own))
    move_to_parent(ret);
  return 0;
}

static int copy_root(char ret[PATH_MAX]) {
  int error = 0;
  pthread_mutex_lock(&lock);
  if (!root_is_known && !in_host_namespace())
    error = find_root(namespace_root);
  root_is_known = error == 0;
  snprintf(ret, PATH_MAX, "%s", namespace_root);
  pthread_mutex_unlock(&lock);
  return error;
}

int cgroup_path_from_namespace(const char *seen, char **ret) {
  char base[PATH_MAX];
  int error = copy_root(base);
  if (error < 0)
    return error;
  while (cgroup_contains("..", seen)) {
    if (!move_to_parent(base))
      return -ESTALE;
    seen += strlen("..");
    seen += strspn(seen, "/");
  }
  const char *separator = *base && *seen ? "/" : "";
  return asprintf(ret, "%s%s%s", base, separator, seen) < 0 ? -ENOMEM : 0;
}
