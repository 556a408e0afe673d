/* The user behind a monitored process, and the means to open a file as that user, so that the
 * kernel decides who may read it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CREDENTIALS_GROUPS_MAX 128

struct credentials {
  uint32_t uid, gid;
  uint32_t groups[CREDENTIALS_GROUPS_MAX];
  uint32_t group_count;
  uint32_t inner_pid; /* what the process calls itself, in its own pid namespace */
  uint32_t effective_uid;
  bool keep_ours; /* files are opened with our own rights: for root, and for our own processes */
};

/* A user who owns nothing and is in no group. */
extern const struct credentials credentials_anyone;

/* The real ids, so that whoever runs a set-uid program gains nothing by it. */
int credentials_read(uint32_t pid, struct credentials *ret);

/* Whether the process has changed its user since `user` was read. It does not block. */
bool credentials_have_changed(uint32_t pid, const struct credentials *user);

enum { CREDENTIALS_KEY_OURS, CREDENTIALS_KEY_ANYONE };

/* Equal for those who may read the same files. */
uint64_t credentials_key(const struct credentials *user);

/* `as_user` is false where we may not become that user. The task then has our own user's rights,
 * without our capabilities, and should accept only what everyone may read. */
typedef int credentials_task(bool as_user, void *context);

/* Returns the task's result. It runs on a thread that ends with it, so nothing has to be undone. */
int credentials_run_as(const struct credentials *user, credentials_task *task, void *context);
