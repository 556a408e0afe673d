#include "tasks/user.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"

#include <limits.h>
#include <string.h>

#define WORK_MAX 131072
#define WORK_PER_MS 32
#define KEPT_MAX_BYTES MIB

struct kept_key {
  uint16_t name;
  uint8_t row;
  bool has_cgroup;
  char cgroup[PATH_MAX];
};

struct user *user_create(uid_t uid, uint64_t now_ns) {
  struct user *user = malloc(sizeof *user);
  if (!user)
    return NULL;
  *user = (struct user){.uid = uid, .work_left = WORK_MAX, .refilled_ns = now_ns};
  intern_init(&user->kept, sizeof(struct batch), KEPT_MAX_BYTES);
  return user;
}

void user_destroy(struct user *user) {
  if (user)
    intern_deinit(&user->kept);
  free(user);
}

bool user_has_work_left(struct user *user, uint64_t now_ns) {
  uint64_t elapsed_ms = (now_ns - user->refilled_ns) / NS_PER_MS;
  user->refilled_ns += elapsed_ms * NS_PER_MS;
  user->work_left = SMALLER(user->work_left + (int64_t)elapsed_ms * WORK_PER_MS, WORK_MAX);
  return user->work_left > 0;
}

void user_charge(struct user *user, size_t work) {
  user->work_left -= (int64_t)work;
}

bool user_is_idle(struct user *user, uint64_t now_ns) {
  return !user->client_count && !user->kept.count && user_has_work_left(user, now_ns) &&
         user->work_left == WORK_MAX;
}

void user_keep(uint16_t name, const char *cgroup, const struct batch *batch, void *context) {
  struct user *user = context;
  struct kept_key key;
  size_t length = cgroup ? strnlen(cgroup, sizeof key.cgroup) : 0;
  key.name = name;
  key.row = (uint8_t)batch->row;
  key.has_cgroup = cgroup;
  memcpy(key.cgroup, cgroup ? cgroup : "", length);
  uint32_t id;
  if (intern_add(&user->kept, &key, offsetof(struct kept_key, cgroup) + length, &id) < 0)
    drops_add(DROP_MISSED_TASKS, batch->count);
  else
    batch_merge(intern_value(&user->kept, id), batch);
}

void user_hand_over(struct user *user, named_batch_handler *handler, void *context) {
  for (uint32_t id = 0; id < user->kept.count; id++) {
    const struct kept_key *key = intern_key(&user->kept, id, NULL);
    handler(key->name, key->has_cgroup ? key->cgroup : NULL, intern_value(&user->kept, id),
            context);
  }
  intern_deinit(&user->kept);
}
