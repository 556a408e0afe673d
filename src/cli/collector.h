/* The ITT collector library, and a socket that only our own child reports to. */
#pragma once

#include "base/problem.h"

#include <limits.h>

#define COLLECTOR_VARIABLE "INTEL_LIBITTNOTIFY64"

struct collector {
  char library[PATH_MAX];
  char directory[80]; /* short, to leave room in a socket's address */
  char socket[96];
};

/* Finds the library that was built or installed with this program, and makes a directory for the
 * socket. On failure there is nothing to release. */
int collector_init(struct collector *collector, struct diagnosis *why);
void collector_deinit(struct collector *collector);

/* Sets the variables that lead a child to both. */
int collector_export(const struct collector *collector);
