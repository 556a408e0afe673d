/* Settings that were left out. Health has room for one reason, which the monitor logs, so the
 * first is kept for that and the others are logged here. */
#pragma once

#include "base/problem.h"

#include <stdbool.h>

/* All zero is none. */
struct troubles {
  bool any, logged;
  struct diagnosis first;
};

/* For a fault that health has no room for. */
void troubles_log(const struct diagnosis *trouble);
/* `setting` is a key and `value` what it was given. `troubles` may be NULL, to stay silent. */
void troubles_add(struct troubles *troubles, const char *setting, const char *value,
                  const struct diagnosis *why);
