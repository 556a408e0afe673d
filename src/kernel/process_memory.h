/* Reads another process's memory, which is hostile and changes while it is read. A handle stays
 * with the address space that it was opened on: after an exec or an exit, every read is -ESRCH,
 * whoever has the pid by then. Nothing is stopped or signalled.
 *
 * Every call but closing can block, on a page of a hung mount or on the process's own memory
 * lock, so they belong on a worker's thread. One thread at a time uses a handle. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct process_memory {
  int fd; /* -1 when closed */
  /* Reads spend one for each 4 KiB begun, and are -E2BIG once there is too little. The caller sets
   * it before each task, and so bounds the work that a chain of pointers can cause. */
  size_t budget;
};

#define PROCESS_MEMORY_CLOSED ((struct process_memory){.fd = -1})

/* `pid` may be any thread of a 64-bit process. -EACCES without the right to trace it. -EPERM for a
 * program that gained privileges when it started: whoever started it can plant pointers in its
 * arguments, and must not learn what they point to. The budget starts at 0. */
int process_memory_open(uint32_t pid, struct process_memory *ret);
/* The same for a process known from records, which may since have run another program or left its
 * pid to a stranger: -ESRCH unless it still has the file `inode` mapped at `address`. */
int process_memory_open_mapping(uint32_t pid, uint64_t address, uint64_t inode,
                                struct process_memory *ret);

/* All of it, or -EFAULT. `ret` is zeroed on any error. */
int process_memory_read(struct process_memory *memory, uint64_t address, void *ret, size_t size);
/* Up to the first page that cannot be read. Returns the number of bytes, at least 1. */
ssize_t process_memory_read_some(struct process_memory *memory, uint64_t address, void *ret,
                                 size_t size);
/* Text and its NUL; -EOVERFLOW when they do not fit. `ret` is empty on any error. */
int process_memory_read_string(struct process_memory *memory, uint64_t address, char *ret,
                               size_t size);

/* Accepts a closed handle. */
void process_memory_close(struct process_memory *memory);
