/* collectd.conf's syntax, for checking a file without collectd. */
#pragma once

#include "config/rules.h"

/* Fills the children of `root`, which the caller releases even on failure. Unlike collectd, it
 * keeps empty blocks, and leaves Include as it stands. */
int config_parse(const char *text, struct setting *root, struct config_error *ret_error);
