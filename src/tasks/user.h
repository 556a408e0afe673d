/* What the processes of one user may cost us between them. */
#pragma once

#include "base/intern.h"
#include "tasks/batch.h"

#include <sys/types.h>

/* Work is counted in blocks looked at. Taking in a process is about this many. */
#define USER_WORK_PER_CLIENT 32

struct user {
  uid_t uid;
  size_t client_count;
  size_t departed_count; /* of those, the ones that have left but are still mapped */
  int64_t work_left;
  uint64_t refilled_ns;
  struct intern kept; /* the tasks of processes that have ended, until the interval does */
};

struct user *user_create(uid_t uid, uint64_t now_ns);
void user_destroy(struct user *user);

bool user_has_work_left(struct user *user, uint64_t now_ns);
void user_charge(struct user *user, size_t work);
/* Nothing would be lost by destroying it. */
bool user_is_idle(struct user *user, uint64_t now_ns);

/* `name` is an id of tasks/names.h, and `cgroup` may be NULL. */
typedef void named_batch_handler(uint16_t name, const char *cgroup, const struct batch *batch,
                                 void *context);

/* Has a user as its context. */
named_batch_handler user_keep;
void user_hand_over(struct user *user, named_batch_handler *handler, void *context);
