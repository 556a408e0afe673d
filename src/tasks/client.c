#include "tasks/client.h"

#include "base/drops.h"

#include <errno.h>
#include <string.h>

struct taking {
  struct client *client;
  struct task_names *names;
  uint64_t now_ns;
  named_batch_handler *handler;
  void *context;
};

static uint64_t to_client_clock(const struct client *client, uint64_t time_ns) {
  return time_ns + (uint64_t)client->peer.clock_offset_ns;
}

int client_start(struct client *client, uint64_t slow_ns, uint64_t now_ns) {
  int error = view_start(&client->view, slow_ns);
  if (error < 0)
    return error;
  client->stage = CLIENT_READ;
  user_charge(client->user, view_drop_backlog(&client->view, to_client_clock(client, now_ns)));
  return 0;
}

static bool find_id(struct client *client, struct task_names *names, uint8_t name, uint64_t now_ns,
                    uint16_t *ret) {
  if (!client->ids[name]) {
    char text[REGION_NAME_SIZE];
    uint16_t id = TASK_NAME_OTHER;
    if (name != REGION_OTHER_TASK) {
      user_charge(client->user, 1);
      if (!view_name(&client->view, name, text))
        return false;
      id = task_names_add(names, text, client->user->uid, now_ns);
    }
    drops_add(DROP_TASK_NAMES, id == TASK_NAME_OTHER);
    client->ids[name] = id + 1;
  }
  *ret = client->ids[name] - 1;
  return true;
}

void client_forget_names(struct client *client) {
  memset(client->ids, 0, sizeof client->ids);
}

static void name_batch(uint8_t name, const struct batch *batch, void *context) {
  const struct taking *taking = context;
  uint16_t id;
  if (find_id(taking->client, taking->names, name, taking->now_ns, &id))
    taking->handler(id, taking->client->peer.cgroup, batch, taking->context);
  else
    drops_add(DROP_TASK_RECORDS, 1);
}

void client_take(struct client *client, struct task_names *names, uint64_t slow_ns, uint64_t now_ns,
                 named_batch_handler *handler, void *context) {
  struct taking taking = {client, names, now_ns, handler, context};
  user_charge(client->user, view_take(&client->view, slow_ns, name_batch, &taking));
}

int client_task_at(struct client *client, struct task_names *names, uint32_t tid, uint64_t time_ns,
                   uint64_t now_ns, const char **ret) {
  if (time_ns > client->left_ns)
    return -ENOENT;
  uint32_t inner_tid = peer_inner_tid(&client->peer, tid);
  if (!inner_tid)
    return -ESTALE;
  int name = view_task_at(&client->view, inner_tid, to_client_clock(client, time_ns));
  *ret = NULL;
  if (name <= REGION_NO_TASK)
    return name;
  uint16_t id;
  if (!find_id(client, names, (uint8_t)name, now_ns, &id))
    return -ESTALE;
  *ret = task_names_text(names, id);
  return 0;
}
