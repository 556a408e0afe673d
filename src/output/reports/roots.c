#include "output/reports/roots.h"

#include "base/hash.h"
#include "base/lines.h"
#include "kernel/target.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define CONTAINERS_MAX 256

/* Two mount namespaces may share a root directory and differ below it. */
struct root_identity {
  uint64_t device, inode, mount_namespace;
};

struct mapped_name {
  uint64_t root, hash;
};

/* A chroot's processes and we know a file by different paths, which end alike. */
static struct mapped_name mapped_name_of(size_t root, const char *path) {
  const char *name = basename(path);
  return (struct mapped_name){root, hash_bytes(name, strlen(name))};
}

static int root_fd(const struct roots *roots, size_t index) {
  return *(int *)intern_value(&roots->found, (uint32_t)index);
}

void roots_deinit(struct roots *roots) {
  for (size_t i = 0; i < roots->found.count; i++)
    close(root_fd(roots, i));
  intern_deinit(&roots->found);
  intern_deinit(&roots->mapped);
}

static bool add_root(struct roots *roots, pid_t pid, uint32_t *ret) {
  char path[64];
  struct stat mounts, directory;
  snprintf(path, sizeof path, "/proc/%d/ns/mnt", pid);
  if (stat(path, &mounts) < 0)
    return false;
  snprintf(path, sizeof path, "/proc/%d/root", pid);
  CLEANUP_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0 || fstat(fd, &directory) < 0)
    return false;
  struct root_identity identity = {directory.st_dev, directory.st_ino, mounts.st_ino};
  if (roots->found.count == CONTAINERS_MAX)
    return intern_find(&roots->found, &identity, sizeof identity, ret);
  int added = intern_add(&roots->found, &identity, sizeof identity, ret);
  if (added > 0)
    *(int *)intern_value(&roots->found, *ret) = take_fd(&fd);
  return added >= 0;
}

struct maps_scan {
  struct roots *roots;
  uint32_t root;
};

static int add_mapped_name(char *line, void *context) {
  const struct maps_scan *scan = context;
  char *path = strchr(line, '/');
  if (!path)
    return 0;
  char *deleted = strstr(path, " (deleted)");
  if (deleted)
    *deleted = '\0';
  struct mapped_name name = mapped_name_of(scan->root, path);
  uint32_t id;
  int added = intern_add(&scan->roots->mapped, &name, sizeof name, &id);
  return SMALLER(added, 0);
}

static void add_process(struct roots *roots, pid_t pid) {
  struct maps_scan scan = {.roots = roots};
  if (!add_root(roots, pid, &scan.root) || scan.root == 0)
    return;
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/maps", pid);
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd >= 0)
    lines_read(fd, UINT64_MAX, false, add_mapped_name, &scan);
}

static void list_roots(struct roots *roots) {
  roots->listed = true;
  intern_init(&roots->found, sizeof(int), SIZE_MAX);
  intern_init(&roots->mapped, 0, SIZE_MAX);
  CLEANUP_FREE pid_t *pids = NULL;
  size_t count = 0;
  uint32_t ours;
  if (add_root(roots, getpid(), &ours))
    target_list_processes(&(struct target){.kind = TARGET_HOST}, &pids, &count);
  for (size_t i = 0; i < count; i++)
    add_process(roots, pids[i]);
}

bool roots_next(struct roots *roots, const char *path, size_t *index) {
  if (!roots->listed)
    list_roots(roots);
  while (++*index < roots->found.count) {
    struct mapped_name name = mapped_name_of(*index, path);
    uint32_t id;
    if (intern_find(&roots->mapped, &name, sizeof name, &id))
      return true;
  }
  return false;
}

static int find_under(const struct roots *roots, size_t index, const char *path) {
  struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                         .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  int fd = (int)syscall(SYS_openat2, root_fd(roots, index), path, &how, sizeof how);
  return fd < 0 ? negative_errno() : fd;
}

static int find_in_ours(const char *path) {
  int fd = open(path, O_PATH | O_CLOEXEC);
  return fd < 0 ? negative_errno() : fd;
}

/* A recorded path may by now be anything, and merely opening a device or a pipe has effects. */
int roots_open(const struct roots *roots, size_t index, const char *path) {
  CLEANUP_CLOSE int handle = index ? find_under(roots, index, path) : find_in_ours(path);
  struct stat status;
  if (handle < 0)
    return handle;
  if (fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
    return -ENOENT;
  char pinned[32];
  snprintf(pinned, sizeof pinned, "/proc/self/fd/%d", handle);
  int fd = open(pinned, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  return fd < 0 ? negative_errno() : fd;
}
