#include "tasks/tasks.h"

#include "base/drops.h"
#include "tasks/client_table.h"

#include <errno.h>

/* A program, and the one before its exec. */
#define CLIENTS_PER_PID 2

struct tasks {
  struct client_table clients;
  uint64_t collected_ns;
};

struct collecting {
  const struct task_names *names;
  const struct cgroup_list *scopes;
  struct latencies *into;
};

int tasks_create(const struct task_options *options, const struct target *target,
                 struct tasks **ret, struct diagnosis *ret_diagnosis) {
  struct tasks *tasks = calloc(1, sizeof *tasks);
  if (!tasks) {
    diagnosis_set(ret_diagnosis, FEATURE_BROKEN, "cannot start: out of memory");
    return -ENOMEM;
  }
  int error = client_table_init(&tasks->clients, options, target);
  *ret_diagnosis = tasks->clients.acceptor.diagnosis;
  if (error < 0) {
    tasks_destroy(tasks);
    return error;
  }
  tasks->collected_ns = tasks->clients.now_ns;
  *ret = tasks;
  return 0;
}

void tasks_destroy(struct tasks *tasks) {
  if (tasks)
    client_table_deinit(&tasks->clients);
  free(tasks);
}

const struct diagnosis *tasks_diagnosis(const struct tasks *tasks) {
  return acceptor_diagnosis(&tasks->clients.acceptor);
}

int tasks_fd(const struct tasks *tasks) {
  return tasks->clients.acceptor.epoll;
}

void tasks_service(struct tasks *tasks) {
  client_table_service(&tasks->clients);
}

const char *tasks_running_at(struct tasks *tasks, uint32_t pid, uint32_t tid, uint64_t time_ns) {
  struct client_table *clients = &tasks->clients;
  struct client *client = pid ? table_get(&clients->by_pid, pid) : NULL;
  const char *name = NULL;
  int error = -ENOENT;
  for (int i = 0; client && error == -ENOENT && i < CLIENTS_PER_PID; i++) {
    error = client_task_at(client, &clients->names, tid, time_ns, clients->now_ns, &name);
    client = client->earlier;
  }
  if (error == -ESTALE)
    drops_add(DROP_UNJOINED_SAMPLES, 1);
  return name;
}

static void add_to_scope(const struct collecting *collecting, uint16_t name, struct scope scope,
                         const struct batch *batch) {
  struct histogram *histogram = latencies_get(collecting->into, LATENCY_TASK,
                                              task_names_text(collecting->names, name), scope);
  if (histogram)
    batch_add_to(batch, histogram);
  else
    drops_add(DROP_LATENCY_SAMPLES, batch->count);
}

static void add_batch(uint16_t name, const char *cgroup, const struct batch *batch, void *context) {
  const struct collecting *collecting = context;
  add_to_scope(collecting, name, (struct scope){.kind = SCOPE_ALL}, batch);
  for (size_t i = 0; cgroup && collecting->scopes && i < collecting->scopes->count; i++) {
    const char *path = collecting->scopes->items[i].path;
    if (cgroup_contains(path, cgroup))
      add_to_scope(collecting, name, (struct scope){.kind = SCOPE_CGROUP, .cgroup = path}, batch);
  }
}

/* False when its user has had a full share of work; the tasks then wait in the region. */
static bool collect_client(struct tasks *tasks, struct client *client,
                           struct collecting *collecting) {
  struct client_table *clients = &tasks->clients;
  if (client->stage != CLIENT_READ)
    return true;
  bool allowed = user_has_work_left(client->user, clients->now_ns);
  if (allowed)
    client_take(client, &clients->names, clients->slow_ns, clients->now_ns, add_batch, collecting);
  view_rest(&client->view, clients->now_ns - tasks->collected_ns);
  client_forget_names(client);
  return allowed;
}

/* Those who had to wait come first next time. */
static void collect_connected(struct tasks *tasks, struct collecting *collecting) {
  struct client_list *connected = &tasks->clients.connected;
  struct client_list served = TAILQ_HEAD_INITIALIZER(served);
  for (struct client *client = TAILQ_FIRST(connected), *next; client; client = next) {
    next = TAILQ_NEXT(client, link);
    if (collect_client(tasks, client, collecting)) {
      TAILQ_REMOVE(connected, client, link);
      TAILQ_INSERT_TAIL(&served, client, link);
    }
  }
  TAILQ_CONCAT(connected, &served, link);
}

void tasks_collect(struct tasks *tasks, const struct cgroup_list *scopes, struct latencies *into) {
  struct client_table *clients = &tasks->clients;
  struct collecting collecting = {.names = &clients->names, .scopes = scopes, .into = into};
  client_table_catch_up(clients);
  client_table_review(clients);
  for (struct client *client = TAILQ_FIRST(&clients->departed); client;
       client = TAILQ_NEXT(client, link))
    collect_client(tasks, client, &collecting);
  collect_connected(tasks, &collecting);
  size_t position = 0;
  for (struct user *user = table_next(&clients->users, &position); user;
       user = table_next(&clients->users, &position))
    user_hand_over(user, add_batch, &collecting);
  task_names_expire(&clients->names, clients->now_ns);
  tasks->collected_ns = clients->now_ns;
}

size_t tasks_bytes(const struct tasks *tasks) {
  const struct client_table *clients = &tasks->clients;
  size_t position = 0;
  size_t bytes = sizeof *tasks + clients->client_count * sizeof(struct client) +
                 clients->by_pid.capacity * sizeof(struct table_slot);
  for (const struct user *user = table_next(&clients->users, &position); user;
       user = table_next(&clients->users, &position))
    bytes += sizeof *user + intern_bytes(&user->kept);
  return bytes;
}
