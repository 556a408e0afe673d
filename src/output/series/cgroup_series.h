/* A cgroup scope's real path, which its reduced name has lost. */
#pragma once

#include "output/series/sender.h"

/* Sends nothing for a path that prometheus.yml could not put together again. */
void cgroup_series_send(const char *path, const char *scope_name, struct sender *sender);
