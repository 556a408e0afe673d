/* Words the answer to a name that a recording lacks: what was asked for, and what there is. */
#pragma once

#include "base/problem.h"

struct refusal {
  struct problem *problem;
  size_t listed, left_out;
};

/* `where` is "recording" or "baseline", and `what` a word such as "event". */
struct refusal refusal_begin(struct problem *problem, const char *where, const char *what,
                             const char *name);
void refusal_list(struct refusal *refusal, const char *name);
/* Returns -ENOENT. */
int refusal_end(struct refusal *refusal);
