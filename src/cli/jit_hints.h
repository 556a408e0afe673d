/* The runtimes whose compiled code has names only if they were started with a flag, and which of
 * their processes run without it. */
#pragma once

#include "kernel/target.h"

#define JIT_RUNTIME_COUNT 3

struct jit_hint {
  const char *runtime, *remedy;
  size_t processes;
  pid_t first_pid;
};

struct jit_hints {
  struct jit_hint items[JIT_RUNTIME_COUNT];
  size_t count;
};

/* Passes over the processes that the caller may not look at. */
int jit_hints_find(const struct target *target, struct jit_hints *ret);
