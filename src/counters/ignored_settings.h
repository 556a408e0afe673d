/* Settings that were left out. Health has room for one reason, which the monitor logs, so the
 * first is kept for that and the others are logged here. */
#pragma once

#include "base/problem.h"

#include <stdbool.h>

/* All zero is none. */
struct ignored_settings {
  bool any, logged;
  struct diagnosis first;
};

/* For a fault that health has no room for. */
void diagnosis_warn(const struct diagnosis *diagnosis);
/* `setting` is a key and `value` what it was given. `ignored` may be NULL, to stay silent. */
void ignored_settings_add(struct ignored_settings *ignored, const char *setting, const char *value,
                          const struct diagnosis *why);
