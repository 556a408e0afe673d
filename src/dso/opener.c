#include "dso/opener.h"

#include "base/util.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

/* A handle is a descriptor opened with O_PATH: it has no effect on the file, and pins what we have
 * examined until we read it. */
#define HANDLE_FLAGS (O_PATH | O_CLOEXEC)

size_t mapping_place_roots(const struct mapping_place *place, uint32_t ret[ROOTS_MAX]) {
  size_t count = 0;
  if (place->pid)
    ret[count++] = place->pid;
  for (size_t i = 0; i < ANCESTORS_MAX && place->ancestors[i]; i++)
    ret[count++] = place->ancestors[i];
  ret[count++] = 0;
  return count;
}

static int open_handle(const char *path) {
  int handle = open(path, HANDLE_FLAGS);
  return handle < 0 ? negative_errno() : handle;
}

static int open_root(uint32_t pid) {
  char path[64] = "/";
  if (pid)
    snprintf(path, sizeof path, "/proc/%u/root", pid);
  return open_handle(path);
}

static int open_handle_in(int root, const char *path, int flags, uint64_t resolve) {
  if (root < 0)
    return root;
  struct open_how how = {.flags = (unsigned)(HANDLE_FLAGS | flags),
                         .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve};
  int handle = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
  /* Before Linux 5.6 a link can lead out of the root, though only to what the user may read. */
  if (handle < 0 && errno == ENOSYS)
    handle = openat(root, path + strspn(path, "/"), HANDLE_FLAGS | flags);
  return handle < 0 ? negative_errno() : handle;
}

/* Reading a file of the kernel's can block or act on the machine, although it looks regular. */
static int check_regular(int handle, struct stat *ret) {
  struct statfs system;
  if (fstat(handle, ret) < 0 || fstatfs(handle, &system) < 0)
    return negative_errno();
  if (!S_ISREG(ret->st_mode) || system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
      system.f_type == DEBUGFS_MAGIC || system.f_type == TRACEFS_MAGIC)
    return -ENODEV;
  return 0;
}

struct opening {
  int handle;       /* of the file, or with `path` of the root */
  const char *path; /* may be NULL */
  struct stat *status;
};

static int open_for_reading(bool as_user, void *context) {
  const struct opening *opening = context;
  CLEANUP_CLOSE int found = -1;
  int handle = opening->handle;
  if (opening->path) {
    found = open_handle_in(opening->handle, opening->path, 0, 0);
    handle = found;
  }
  int error = handle < 0 ? handle : check_regular(handle, opening->status);
  if (error < 0)
    return error;
  if (!as_user && !(opening->status->st_mode & S_IROTH))
    return -EACCES;
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  return fd < 0 ? negative_errno() : fd;
}

/* Overlays and subvolumes report another device to stat than to perf, so the device counts only
 * when nothing else does: outside the process's own view, and with no generation to go by. */
static bool is_same_generation(const struct file_identity *wanted, int fd,
                               const struct stat *status, bool own_view) {
  long generation = 0;
  if (wanted->generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0)
    return (uint32_t)generation == (uint32_t)wanted->generation;
  return own_view || makedev(wanted->major, wanted->minor) == status->st_dev;
}

/* Takes `found`, a handle or an error. */
static int open_if_same(const struct credentials *user, int found,
                        const struct file_identity *wanted, bool own_view, struct stat *ret) {
  CLEANUP_CLOSE int handle = found;
  int error = handle < 0 ? handle : check_regular(handle, ret);
  if (error < 0)
    return error;
  if (!wanted->build_id_size && wanted->inode != ret->st_ino)
    return -ESTALE;
  int fd = credentials_run_as(user, open_for_reading,
                              &(struct opening){.handle = handle, .status = ret});
  if (fd < 0 || wanted->build_id_size || is_same_generation(wanted, fd, ret, own_view))
    return fd;
  close(fd);
  return -ESTALE;
}

int opener_open_mapped(const struct credentials *user, const struct mapping_place *place,
                       const char *path, const struct file_identity *identity, struct stat *ret) {
  /* These reach a file that has been deleted or replaced. The second needs no privilege. */
  char links[2][96];
  snprintf(links[0], sizeof links[0], "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, place->pid,
           place->start, place->end);
  snprintf(links[1], sizeof links[1], "/proc/%u/exe", place->pid);
  for (size_t i = 0; place->pid && i < ARRAY_LENGTH(links); i++) {
    int handle = open_handle(links[i]);
    int fd = open_if_same(user, handle, identity, true, ret);
    if (fd >= 0 || (handle >= 0 && fd == -EACCES))
      return fd;
  }
  /* The kernel's own paths hold no links, so one that has appeared since is a lure. */
  uint64_t resolve = identity->build_id_size ? 0 : RESOLVE_NO_SYMLINKS;
  uint32_t roots[ROOTS_MAX];
  size_t count = mapping_place_roots(place, roots);
  int fd = -ENOENT;
  for (size_t i = 0; i < count; i++) {
    CLEANUP_CLOSE int root = open_root(roots[i]);
    int handle = open_handle_in(root, path, 0, resolve);
    fd = open_if_same(user, handle, identity, roots[i] != 0, ret);
    if (fd >= 0 || (handle >= 0 && fd == -EACCES))
      break;
  }
  return fd;
}

static bool belongs_to(const struct credentials *user, const struct stat *status) {
  return status->st_uid == user->uid || status->st_uid == 0;
}

static int open_path(const struct credentials *user, uint32_t root_pid, const char *path,
                     bool must_own, struct stat *ret) {
  CLEANUP_CLOSE int root = open_root(root_pid);
  /* Most are not there, and finding that out needs no change of user. */
  CLEANUP_CLOSE int entry = open_handle_in(root, path, O_NOFOLLOW, 0);
  if (entry < 0)
    return entry == -EACCES ? -ENOENT : entry;
  if (must_own && (fstat(entry, ret) < 0 || !belongs_to(user, ret)))
    return -EPERM;
  int fd = credentials_run_as(user, open_for_reading,
                              &(struct opening){.handle = root, .path = path, .status = ret});
  if (fd < 0 || !must_own || belongs_to(user, ret))
    return fd;
  close(fd);
  return -EPERM;
}

int opener_open_path(const struct credentials *user, uint32_t root_pid, const char *path,
                     struct stat *ret) {
  return open_path(user, root_pid, path, false, ret);
}

int opener_open_own(const struct credentials *user, uint32_t root_pid, const char *path,
                    struct stat *ret) {
  return open_path(user, root_pid, path, true, ret);
}
