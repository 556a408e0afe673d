/* Which keys there are and what each accepts. The plugin and `cpustall check` share them. */
#pragma once

#include "base/problem.h"
#include "config/options.h"
#include "config/setting.h"

struct config_error {
  struct problem problem; /* the key, its values and what is accepted */
  unsigned line;
};

/* Adds one <Plugin cpustall> block to `options`: lists grow, and elsewhere the last value wins.
 * Stops at the first mistake with -EINVAL, or with -ENOMEM, and explains either in `error`. */
int config_apply(const struct setting *block, struct options *options, struct config_error *error);
