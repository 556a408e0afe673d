/* What the options mean for waits. */
#pragma once

#include "config/options.h"
#include "waits/waits.h"

struct wait_setting wait_setting_from(const struct options *options, const struct target *target,
                                      const struct cpu_list *cpus);
