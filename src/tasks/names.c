#include "tasks/names.h"

#include "base/clock.h"
#include "base/hash.h"

#include <stdio.h>
#include <string.h>

#define IDLE_MAX_NS (3600 * NS_PER_S)

uint16_t task_names_add(struct task_names *names, const char *text, uid_t user, uint64_t now_ns) {
  uint64_t hash = hash_bytes(text, strlen(text));
  uint16_t free_id = TASK_NAME_OTHER;
  unsigned owned = 0;
  for (uint16_t id = TASK_NAMES_MAX; id-- > 0;) {
    struct task_name *name = &names->places[id];
    if (!name->used_ns) {
      free_id = id;
    } else if (name->hash == hash && strcmp(name->text, text) == 0) {
      name->used_ns = now_ns;
      return id;
    } else if (name->owner == user) {
      owned++;
    }
  }
  if (free_id == TASK_NAME_OTHER || owned >= TASK_NAMES_PER_USER)
    return TASK_NAME_OTHER;
  struct task_name *name = &names->places[free_id];
  *name = (struct task_name){.hash = hash, .used_ns = now_ns, .owner = user};
  snprintf(name->text, sizeof name->text, "%s", text);
  return free_id;
}

const char *task_names_text(const struct task_names *names, uint16_t id) {
  return id == TASK_NAME_OTHER ? "other" : names->places[id].text;
}

void task_names_expire(struct task_names *names, uint64_t now_ns) {
  for (size_t id = 0; id < TASK_NAMES_MAX; id++)
    if (now_ns - names->places[id].used_ns > IDLE_MAX_NS)
      names->places[id].used_ns = 0;
}
