/* Small helpers that every folder uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* The error of the call that just failed, in a form that analysers can see is negative. */
static inline int negative_errno(void) {
  return errno > 0 ? -errno : -EIO;
}

static inline bool starts_with(const char *text, const char *prefix) {
  return !strncmp(text, prefix, strlen(prefix));
}

/* Release a variable when it leaves scope. To hand it on, set it to NULL or -1. */
#define CLEANUP_FREE __attribute__((cleanup(cleanup_free)))
#define CLEANUP_CLOSE __attribute__((cleanup(cleanup_close)))

static inline void cleanup_free(void *variable) {
  free(*(void **)variable);
}

static inline void cleanup_close(int *fd) {
  if (*fd >= 0)
    close(*fd);
  *fd = -1;
}

/* Hands on a descriptor that would otherwise be closed. */
static inline int take_fd(int *fd) {
  int taken = *fd;
  *fd = -1;
  return taken;
}
