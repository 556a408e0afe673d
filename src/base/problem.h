/* Explanations for people, handed up to the one place that prints them. */
#pragma once

#include "base/util.h"

/* Why a call failed. */
struct problem {
  char text[900];
};

/* Returns `error`, a negative errno, so that a caller can `return problem_set(...)`. */
int problem_set(struct problem *problem, int error, const char *format, ...) PRINTF_LIKE(3, 4);

enum signal_state {
  SIGNAL_OFF,         /* not asked for */
  SIGNAL_UNSUPPORTED, /* this machine cannot measure it */
  SIGNAL_BROKEN,      /* it could, but something stands in the way */
  SIGNAL_WORKING,
};

/* Whether one kind of measurement works. The plugin logs it and `cpustall doctor` prints it. */
struct diagnosis {
  enum signal_state state;
  char reason[400]; /* when working: how it is measured */
  char remedy[400]; /* empty when there is none */
};

/* Also clears the remedy. */
void diagnosis_set(struct diagnosis *diagnosis, enum signal_state state, const char *format, ...)
    PRINTF_LIKE(3, 4);
void diagnosis_set_remedy(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2, 3);
