#include "kernel/process_memory.h"

#include "base/descriptor.h"
#include "base/util.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define BUDGET_UNIT (4 * KIB)
#define AUXV_ENTRIES_MAX 64

static int open_proc_file(uint32_t pid, const char *name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/%s", pid, name);
  return open(path, O_RDONLY | O_CLOEXEC);
}

static int open_error(void) {
  return errno == ENOENT ? -ESRCH : negative_errno();
}

/* The vector is still empty in the middle of an exec, so AT_SECURE has to be there. */
static int check_unprivileged_start(uint32_t pid) {
  CLEANUP_CLOSE int fd = open_proc_file(pid, "auxv");
  if (fd < 0)
    return open_error();
  Elf64_auxv_t entries[AUXV_ENTRIES_MAX];
  ssize_t size = read(fd, entries, sizeof entries);
  if (size < 0)
    return negative_errno();
  for (size_t i = 0; i < (size_t)size / sizeof entries[0]; i++)
    if (entries[i].a_type == AT_SECURE)
      return entries[i].a_un.a_val ? -EPERM : 0;
  return -ESRCH;
}

static int check_mapping(uint32_t pid, uint64_t address, uint64_t inode) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/maps", pid);
  FILE *maps = fopen(path, "re");
  if (!maps)
    return open_error();
  int error = -ESRCH;
  uint64_t start, end, found;
  while (fscanf(maps, "%" SCNx64 "-%" SCNx64 " %*s %*s %*s %" SCNu64 "%*[^\n]", &start, &end,
                &found) == 3 &&
         start <= address) {
    if (address < end && found == inode)
      error = 0;
  }
  fclose(maps);
  return error;
}

/* Unlike process_vm_readv(), /proc/PID/mem is bound to one address space, and fails on a page
 * that userfaultfd holds back instead of waiting for it. The checks follow the open: should an exec
 * come between them, the handle is dead. */
int process_memory_open(uint32_t pid, struct process_memory *ret) {
  *ret = PROCESS_MEMORY_CLOSED;
  int fd = descriptor_move_high(open_proc_file(pid, "mem"));
  if (fd < 0)
    return fd == -ENOENT ? -ESRCH : fd;
  ret->fd = fd;
  int error = check_unprivileged_start(pid);
  if (error < 0)
    process_memory_close(ret);
  return error;
}

int process_memory_open_mapping(uint32_t pid, uint64_t address, uint64_t inode,
                                struct process_memory *ret) {
  int error = process_memory_open(pid, ret);
  if (error == 0)
    error = check_mapping(pid, address, inode);
  if (error < 0)
    process_memory_close(ret);
  return error;
}

void process_memory_close(struct process_memory *memory) {
  cleanup_close(&memory->fd);
}

ssize_t process_memory_read_some(struct process_memory *memory, uint64_t address, void *ret,
                                 size_t size) {
  if (size == 0 || size > INT64_MAX || address > INT64_MAX - size)
    return -EFAULT;
  size_t cost = (size + BUDGET_UNIT - 1) / BUDGET_UNIT;
  if (cost > memory->budget)
    return -E2BIG;
  memory->budget -= cost;
  ssize_t count = pread(memory->fd, ret, size, (off_t)address);
  if (count == 0)
    return -ESRCH;
  if (count < 0)
    return errno == EIO ? -EFAULT : negative_errno();
  return count;
}

int process_memory_read(struct process_memory *memory, uint64_t address, void *ret, size_t size) {
  if (size == 0)
    return 0;
  ssize_t count = process_memory_read_some(memory, address, ret, size);
  if (count >= 0 && (size_t)count == size)
    return 0;
  memset(ret, 0, size);
  return count < 0 ? (int)count : -EFAULT;
}

int process_memory_read_string(struct process_memory *memory, uint64_t address, char *ret,
                               size_t size) {
  ssize_t count = process_memory_read_some(memory, address, ret, size);
  if (count > 0 && memchr(ret, '\0', (size_t)count))
    return 0;
  if (size > 0)
    ret[0] = '\0';
  if (count < 0)
    return (int)count;
  return (size_t)count == size ? -EOVERFLOW : -EFAULT;
}
