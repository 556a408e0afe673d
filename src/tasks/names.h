/* The task names that get series of their own. Each costs some seventy, so a user may bring in only
 * a share, and a name gives up its place after an hour without a task. */
#pragma once

#include "tasks/region.h"

#include <sys/types.h>

#define TASK_NAMES_MAX 256
#define TASK_NAMES_PER_USER 64
/* The id of "other". */
#define TASK_NAME_OTHER TASK_NAMES_MAX

struct task_name {
  uint64_t hash;
  uint64_t used_ns; /* 0 for a free place */
  uid_t owner;
  char text[REGION_NAME_SIZE];
};

/* All zero is empty. */
struct task_names {
  struct task_name places[TASK_NAMES_MAX];
};

/* An id that lasts until the next task_names_expire. */
uint16_t task_names_add(struct task_names *names, const char *text, uid_t user, uint64_t now_ns);
const char *task_names_text(const struct task_names *names, uint16_t id);
void task_names_expire(struct task_names *names, uint64_t now_ns);
