/* Locking, memory and descriptors for code on another program's threads. The collector takes no
 * memory from malloc, which may itself be instrumented, and has no thread-local variable, which can
 * make dlopen fail. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define UNUSED __attribute__((unused))

/* Every slow path runs under one lock, never held across a call that waits. It also keeps the
 * caller's errno, and keeps the thread from being cancelled. */
void collector_lock(void);
bool collector_try_lock(void);
void collector_unlock(void);
void collector_forget_lock(void);

/* Zeroed pages that are never given back, or NULL. */
void *collector_allocate(size_t size);

/* A descriptor of ours, which the program may close or replace at any time. */
struct private_fd {
  int fd; /* -1 for none */
  dev_t device;
  ino_t inode;
};

/* Takes a new descriptor, or the -1 of the call that failed to make one. Another thread may have
 * put a file of the program's there already, so one that fails `is_new` is left alone. */
bool private_fd_adopt(struct private_fd *file, int fd, bool (*is_new)(int fd));
bool private_fd_is_ours(const struct private_fd *file);
/* Leaves alone a number that now belongs to the program. */
void private_fd_close(struct private_fd *file);

/* FNV-1a. The program can only slow itself down by choosing names that collide. */
static inline uint64_t collector_hash(const char *text) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);
  for (; *text; text++)
    hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
  return hash;
}

static inline uint64_t collector_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}
