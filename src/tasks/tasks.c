#include "tasks/tasks.h"

#include "base/drops.h"
#include "tasks/roster.h"

#include <errno.h>

/* A program, and the one before its exec. */
#define CLIENTS_PER_PID 2

struct tasks {
  struct roster roster;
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
    diagnosis_set(ret_diagnosis, SIGNAL_BROKEN, "cannot start: out of memory");
    return -ENOMEM;
  }
  int error = roster_init(&tasks->roster, options, target);
  *ret_diagnosis = tasks->roster.gate.diagnosis;
  if (error < 0) {
    tasks_destroy(tasks);
    return error;
  }
  tasks->collected_ns = tasks->roster.now_ns;
  *ret = tasks;
  return 0;
}

void tasks_destroy(struct tasks *tasks) {
  if (tasks)
    roster_deinit(&tasks->roster);
  free(tasks);
}

const struct diagnosis *tasks_diagnosis(const struct tasks *tasks) {
  return gate_diagnosis(&tasks->roster.gate);
}

int tasks_fd(const struct tasks *tasks) {
  return tasks->roster.gate.epoll;
}

void tasks_service(struct tasks *tasks) {
  roster_service(&tasks->roster);
}

const char *tasks_running_at(struct tasks *tasks, uint32_t pid, uint32_t tid, uint64_t time_ns) {
  struct roster *roster = &tasks->roster;
  struct client *client = pid ? table_get(&roster->by_pid, pid) : NULL;
  const char *name = NULL;
  int error = -ENOENT;
  for (int i = 0; client && error == -ENOENT && i < CLIENTS_PER_PID; i++, client = client->earlier)
    error = client_task_at(client, &roster->names, tid, time_ns, roster->now_ns, &name);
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
  struct roster *roster = &tasks->roster;
  if (client->stage != CLIENT_READ)
    return true;
  bool allowed = user_has_work_left(client->user, roster->now_ns);
  if (allowed)
    client_take(client, &roster->names, roster->slow_ns, roster->now_ns, add_batch, collecting);
  view_rest(&client->view, roster->now_ns - tasks->collected_ns);
  client_forget_names(client);
  return allowed;
}

/* Those who had to wait come first next time. */
static void collect_connected(struct tasks *tasks, struct collecting *collecting) {
  struct client_list *connected = &tasks->roster.connected, served = TAILQ_HEAD_INITIALIZER(served);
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
  struct roster *roster = &tasks->roster;
  struct collecting collecting = {&roster->names, scopes, into};
  roster_catch_up(roster);
  roster_review(roster);
  for (struct client *client = TAILQ_FIRST(&roster->departed); client;
       client = TAILQ_NEXT(client, link))
    collect_client(tasks, client, &collecting);
  collect_connected(tasks, &collecting);
  size_t position = 0;
  for (struct user *user; (user = table_next(&roster->users, &position));)
    user_hand_over(user, add_batch, &collecting);
  task_names_expire(&roster->names, roster->now_ns);
  tasks->collected_ns = roster->now_ns;
}

size_t tasks_bytes(const struct tasks *tasks) {
  const struct roster *roster = &tasks->roster;
  size_t position = 0, bytes = sizeof *tasks + roster->client_count * sizeof(struct client) +
                               roster->by_pid.capacity * sizeof(struct table_slot);
  for (const struct user *user; (user = table_next(&roster->users, &position));)
    bytes += sizeof *user + intern_bytes(&user->kept);
  return bytes;
}
