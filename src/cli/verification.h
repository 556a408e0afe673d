/* The checks that `doctor --verify` has made, and how each came out. */
#pragma once

#include "base/problem.h"
#include "cli/workloads.h"

#include <stdarg.h>

#define CHECKS_MAX 48

enum outcome { OUTCOME_PASSED, OUTCOME_FAILED, OUTCOME_SKIPPED, OUTCOME_COUNT };

struct check {
  enum workload workload;
  const char *name;
  enum outcome outcome;
  char detail[600]; /* what was measured and what was expected, or why nothing was */
};

/* All zero is empty. */
struct verification {
  struct check checks[CHECKS_MAX];
  size_t count;
  size_t totals[OUTCOME_COUNT];
  struct diagnosis obstacle; /* when nothing could be checked */
};

/* Each adds a check, unless there are CHECKS_MAX already. */
void verification_vnote(struct verification *verification, enum workload workload, const char *name,
                        enum outcome outcome, const char *format, va_list arguments)
    PRINTF_LIKE(5, 0);
void verification_note(struct verification *verification, enum workload workload, const char *name,
                       enum outcome outcome, const char *format, ...) PRINTF_LIKE(5, 6);
/* Nothing was measured. That is a failure unless the feature is off or unsupported. */
void verification_note_absence(struct verification *verification, enum workload workload,
                               const char *name, const struct diagnosis *why);
