#include "cli/verification.h"

#include <stdio.h>

void verification_vnote(struct verification *verification, enum workload workload, const char *name,
                        enum outcome outcome, const char *format, va_list arguments) {
  if (verification->count == CHECKS_MAX)
    return;
  struct check *check = &verification->checks[verification->count++];
  *check = (struct check){.workload = workload, .name = name, .outcome = outcome};
  verification->totals[outcome]++;
  vsnprintf(check->detail, sizeof check->detail, format, arguments);
}

void verification_note(struct verification *verification, enum workload workload, const char *name,
                       enum outcome outcome, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  verification_vnote(verification, workload, name, outcome, format, arguments);
  va_end(arguments);
}

void verification_note_absence(struct verification *verification, enum workload workload,
                               const char *name, const struct diagnosis *why) {
  bool expected = why->state == FEATURE_WORKING || why->state == FEATURE_BROKEN;
  verification_note(verification, workload, name, expected ? OUTCOME_FAILED : OUTCOME_SKIPPED,
                    "nothing was measured: %s", why->reason);
}
