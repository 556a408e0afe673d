/* Explanations for people, handed up to the one place that prints them. */
#pragma once

#include "base/util.h"

/* Why a call failed. */
struct problem {
  char text[900];
};

/* Returns `error`, a negative errno, so that a caller can `return problem_set(...)`. */
int problem_set(struct problem *problem, int error, const char *format, ...) PRINTF_LIKE(3, 4);

enum feature_state {
  FEATURE_OFF,         /* not asked for */
  FEATURE_UNSUPPORTED, /* this machine cannot measure it */
  FEATURE_BROKEN,      /* it could, but something stands in the way */
  FEATURE_WORKING,
};

/* Whether one kind of measurement works. The plugin logs it and `cpustall doctor` prints it. */
struct diagnosis {
  enum feature_state state;
  char reason[400];          /* when working: how it is measured */
  char remedy[400];          /* empty when there is none */
  size_t descriptors_needed; /* when the descriptor limit is the cause; else 0 */
};

/* Also clears the remedy. */
void diagnosis_set(struct diagnosis *diagnosis, enum feature_state state, const char *format, ...)
    PRINTF_LIKE(3, 4);
void diagnosis_set_remedy(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2, 3);
