#pragma once

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

#define COUNTER_GROUPS_MAX 64
#define COUNTER_METRICS_MAX 64
#define GROUP_EVENTS_MAX 16
/* Levels 1 and 2, and the children of the flagged nodes on the spare counters. */
#define LEVEL_AUTO 0

struct user_metric {
  char *name, *formula;
};

struct counter_options {
  bool enable;
  bool by_socket, by_cpu;
  uint64_t level; /* of top-down: 2, 3 or LEVEL_AUTO */
  bool frontend_causes;
  bool exclude_guest;
  struct string_list *groups; /* the names on each Event line */
  size_t group_count, group_capacity;
  struct user_metric *metrics;
  size_t metric_count, metric_capacity;
  struct string_list event_lists, models; /* paths */
};
