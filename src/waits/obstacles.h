/* What can keep us from watching threads, and what the operator can do about it. */
#pragma once

#include "waits/ledger.h"

struct obstacles {
  bool unsupported, hung;
  int error; /* of starting the observer, or of its last census */
  struct access access;
};

bool kernel_lacks_schedstat(void);
void obstacles_explain(const struct obstacles *obstacles, double frequency, bool with_stacks,
                       struct diagnosis *ret);
