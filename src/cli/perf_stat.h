/* A second opinion on a command's counters, from `perf stat`. */
#pragma once

#include "base/problem.h"

#define LEVEL_1_COUNT 4

/* Our names of the level 1 categories, in the order of `level_1`. */
extern const char *const level_1_names[LEVEL_1_COUNT];

/* NAN where perf did not count. */
struct perf_figures {
  double ipc;
  double level_1[LEVEL_1_COUNT]; /* plain percentages of the four counts' sum */
};

/* `command` has at most eight words. -ENOENT when perf is not installed; -EINTR on Ctrl-C. */
int perf_stat(char *const *command, struct perf_figures *ret, struct problem *problem);
