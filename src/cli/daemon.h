/* What can be seen of collectd from outside: whether it runs, with the plugin and with events open,
 * and when it last stored a snapshot. The daemon is asked nothing. It is found in /proc, as the
 * collectd that was started with a given configuration file. */
#pragma once

#include "base/problem.h"

#include <stdint.h>
#include <sys/types.h>

struct daemon_finding {
  struct diagnosis diagnosis;
  bool unknown; /* this user may not look, so the state means nothing */
};

struct daemon_status {
  struct daemon_finding process, snapshots;
  pid_t pid;               /* 0 when it is not running */
  int64_t last_snapshot_s; /* when the newest one ends, in seconds since 1970; 0 for none */
};

/* The distribution's collectd.conf, which need not exist. */
const char *daemon_system_config(void);
/* Whether the file is valid and loads the plugin. */
bool daemon_config_is_usable(const char *path);
/* Fails only for want of memory. */
int daemon_examine(const char *config_path, struct daemon_status *ret);
