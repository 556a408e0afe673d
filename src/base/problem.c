#include "base/problem.h"

#include <stdarg.h>
#include <stdio.h>

#define FORMAT_INTO(buffer, format)                                                                \
  do {                                                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(buffer, sizeof(buffer), format, arguments);                                          \
    va_end(arguments);                                                                             \
  } while (0)

int problem_set(struct problem *problem, int error, const char *format, ...) {
  FORMAT_INTO(problem->text, format);
  return error;
}

void diagnosis_set(struct diagnosis *diagnosis, enum feature_state state, const char *format, ...) {
  diagnosis->state = state;
  diagnosis->remedy[0] = '\0';
  diagnosis->descriptors_needed = 0;
  FORMAT_INTO(diagnosis->reason, format);
}

void diagnosis_set_remedy(struct diagnosis *diagnosis, const char *format, ...) {
  FORMAT_INTO(diagnosis->remedy, format);
}
