#include "stacks/owner.h"

#include "base/file.h"
#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#define RESTARTS_MAX 16
#define HANDLE_PATH_SIZE 32

const struct owner owner_nobody = {.uid = UINT32_MAX, .key = UINT32_MAX};

/* Returns how many numbers of the line headed by `label` fitted. */
static uint32_t read_numbers(const char *status, const char *label, uint32_t *ret, uint32_t max) {
  const char *at = strstr(status, label);
  uint32_t count = 0;
  for (at = at ? at + strlen(label) : ""; count < max; count++) {
    char *end;
    at += strspn(at, " \t");
    if (*at < '0' || *at > '9')
      break;
    ret[count] = (uint32_t)strtoul(at, &end, 10);
    at = end;
  }
  return count;
}

int owner_read(uint32_t pid, struct owner *ret) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/status", pid);
  CLEANUP_FREE char *status = NULL;
  int error = file_read(path, MIB, &status, NULL);
  if (error < 0)
    return error;
  /* The real ids: whoever runs a set-uid program gains nothing by it. */
  struct owner owner = {0};
  if (!read_numbers(status, "\nUid:", &owner.uid, 1) ||
      !read_numbers(status, "\nGid:", owner.groups, 1))
    return -EBADMSG;
  owner.group_count = 1 + read_numbers(status, "\nGroups:", owner.groups + 1, OWNER_GROUPS_MAX - 1);
  owner.key = owner.uid ? hash_bytes(&owner, offsetof(struct owner, key)) : 0;
  uint32_t pids[33];
  uint32_t levels = read_numbers(status, "\nNStgid:", pids, ARRAY_LENGTH(pids));
  owner.inner_pid = levels ? pids[levels - 1] : pid;
  *ret = owner;
  return 0;
}

/* `wanted` is S_IROTH or S_IXOTH. */
static bool bits_permit(const struct owner *owner, const struct stat *status, mode_t wanted) {
  if (owner->uid == status->st_uid)
    return status->st_mode & wanted << 6;
  for (uint32_t i = 0; i < owner->group_count; i++)
    if (owner->groups[i] == status->st_gid)
      return status->st_mode & wanted << 3;
  return status->st_mode & wanted;
}

static const char *path_of(int handle, char ret[HANDLE_PATH_SIZE]) {
  snprintf(ret, HANDLE_PATH_SIZE, "/proc/self/fd/%d", handle);
  return ret;
}

/* For our own user the kernel can judge too, and access() leaves our capabilities out of it. */
static bool permits(const struct owner *owner, int handle, const struct stat *status,
                    mode_t wanted) {
  char path[HANDLE_PATH_SIZE];
  return owner->uid == 0 || bits_permit(owner, status, wanted) ||
         (owner->uid == getuid() &&
          access(path_of(handle, path), wanted == S_IROTH ? R_OK : X_OK) == 0);
}

/* In a place like /tmp, another user's link may be a lure. */
static bool may_follow(const struct owner *owner, const struct stat *directory,
                       const struct stat *link) {
  bool communal = (directory->st_mode & S_ISVTX) && (directory->st_mode & S_IWOTH);
  return !communal || link->st_uid == owner->uid || link->st_uid == directory->st_uid;
}

/* Reading one of these can block or act on the machine, although it looks like a regular file. */
static bool is_kernel_interface(int handle) {
  struct statfs system;
  return fstatfs(handle, &system) < 0 || system.f_type == PROC_SUPER_MAGIC ||
         system.f_type == SYSFS_MAGIC || system.f_type == DEBUGFS_MAGIC ||
         system.f_type == TRACEFS_MAGIC;
}

/* `handle` was opened with O_PATH, which has no effect on the file and pins what we examine. */
static int open_for_reading(const struct owner *owner, int handle, struct stat *ret) {
  if (fstat(handle, ret) < 0)
    return -errno;
  if (!S_ISREG(ret->st_mode) || is_kernel_interface(handle))
    return -ENODEV;
  if (!permits(owner, handle, ret, S_IROTH))
    return -EACCES;
  char path[HANDLE_PATH_SIZE];
  int fd = open(path_of(handle, path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  return fd < 0 ? -errno : fd;
}

int owner_open_link(const struct owner *owner, const char *link, struct stat *ret) {
  CLEANUP_CLOSE int handle = open(link, O_PATH | O_CLOEXEC);
  return handle < 0 ? -errno : open_for_reading(owner, handle, ret);
}

/* Rewrites `path` as its first `kept` bytes, `middle` and `rest`, which lies inside it. */
static int splice_path(char path[PATH_MAX], size_t kept, const char *middle, const char *rest) {
  char spliced[PATH_MAX];
  if (snprintf(spliced, sizeof spliced, "%.*s/%s%s", (int)kept, path, middle, rest) >= PATH_MAX)
    return -ENAMETOOLONG;
  memcpy(path, spliced, sizeof spliced);
  return -ERESTART;
}

static int splice_link(char path[PATH_MAX], size_t kept, int link, const char *rest) {
  char target[PATH_MAX];
  ssize_t length = readlinkat(link, "", target, sizeof target - 1);
  if (length < 0)
    return -errno;
  target[length] = '\0';
  return splice_path(path, target[0] == '/' ? 0 : kept, target, rest);
}

/* Goes down one name at a time. At a link or "..", rewrites `path` and returns -ERESTART. */
static int descend(const struct owner *owner, const char *root, char path[PATH_MAX],
                   struct stat *ret) {
  CLEANUP_CLOSE int handle = open(root, O_PATH | O_CLOEXEC);
  if (handle < 0 || fstat(handle, ret) < 0)
    return -errno;
  size_t parent = 0;
  for (size_t at = 0, length; path[at += strspn(path + at, "/")]; at += length) {
    char name[NAME_MAX + 1];
    length = strcspn(path + at, "/");
    if (length > NAME_MAX)
      return -ENAMETOOLONG;
    snprintf(name, sizeof name, "%.*s", (int)length, path + at);
    if (!strcmp(name, ".") || !strcmp(name, ".."))
      return splice_path(path, name[1] ? parent : at, "", path + at + length);
    if (!permits(owner, handle, ret, S_IXOTH))
      return -EACCES;
    int child = openat(handle, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (child < 0)
      return -errno;
    close(handle);
    handle = child;
    struct stat directory = *ret;
    if (fstat(handle, ret) < 0)
      return -errno;
    if (S_ISLNK(ret->st_mode))
      return may_follow(owner, &directory, ret) ? splice_link(path, at, handle, path + at + length)
                                                : -EACCES;
    parent = at;
  }
  return open_for_reading(owner, handle, ret);
}

int owner_open(const struct owner *owner, uint32_t root_pid, const char *path, struct stat *ret) {
  char root[64] = "/", rewritten[PATH_MAX];
  if (root_pid)
    snprintf(root, sizeof root, "/proc/%u/root", root_pid);
  if (snprintf(rewritten, sizeof rewritten, "%s", path) >= PATH_MAX)
    return -ENAMETOOLONG;
  for (int restarts = 0; restarts < RESTARTS_MAX; restarts++) {
    int fd = descend(owner, root, rewritten, ret);
    if (fd != -ERESTART)
      return fd;
  }
  return -ELOOP;
}

bool owner_file_is_public(const uint32_t *roots, const char *path, const struct stat *file) {
  for (;; roots++) {
    struct stat found = {0};
    CLEANUP_CLOSE int fd = owner_open(&owner_nobody, *roots, path, &found);
    if (fd >= 0 && found.st_dev == file->st_dev && found.st_ino == file->st_ino)
      return true;
    if (!*roots)
      return false;
  }
}
