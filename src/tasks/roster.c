#include "tasks/roster.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/drops.h"
#include "base/log.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

#define CLIENTS_MAX 4096
#define USER_CLIENTS_MAX 512
#define USERS_MAX 64
#define EVENTS_PER_SERVICE 32
#define CATCH_UP_SERVICES 32
#define DEPARTED_NS NS_PER_S
#define WARN_EVERY_NS (600 * NS_PER_S)
#define SEALER_PATIENCE_MS 100

static const char too_much_work[] = "the user's processes take too much work";

static void warn_of_refusal(struct roster *roster, uid_t uid, pid_t pid, const char *why) {
  drops_add(DROP_TASK_CLIENTS, 1);
  if (roster->now_ns < roster->next_warning_ns)
    return;
  roster->next_warning_ns = roster->now_ns + WARN_EVERY_NS;
  log_message(LOG_LEVEL_WARNING, "tasks: not measuring process %d of user %u: %s", pid, uid, why);
}

static void unlink_from_pid(struct roster *roster, struct client *client) {
  struct client *later = table_get(&roster->by_pid, (uint64_t)client->peer.pid);
  if (later == client) {
    if (client->earlier)
      table_put(&roster->by_pid, (uint64_t)client->peer.pid, client->earlier);
    else
      table_remove(&roster->by_pid, (uint64_t)client->peer.pid);
    return;
  }
  while (later && later->earlier != client)
    later = later->earlier;
  if (later)
    later->earlier = client->earlier;
}

static void destroy_client(struct roster *roster, struct client *client) {
  unlink_from_pid(roster, client);
  client->user->client_count--;
  roster->client_count--;
  view_close(&client->view);
  peer_deinit(&client->peer);
  free(client);
}

static void disconnect(struct roster *roster, struct client *client) {
  gate_watch(&roster->gate, EPOLL_CTL_DEL, client->connection->socket, 0, NULL);
  gate_close(&roster->gate, client->connection);
  client->connection = NULL;
  TAILQ_REMOVE(&roster->connected, client, link);
  if (client->stage != CLIENT_READ) {
    destroy_client(roster, client);
    return;
  }
  view_ask_for_check(&client->view);
  client->left_ns = SMALLER(client->left_ns, roster->now_ns);
  client->disconnected_ns = roster->now_ns;
  client->user->departed_count++;
  TAILQ_INSERT_TAIL(&roster->departed, client, link);
}

static void retire(struct roster *roster, struct client *client) {
  struct user *user = client->user;
  if (user_has_work_left(user, roster->now_ns))
    client_take(client, &roster->names, roster->slow_ns, roster->now_ns, user_keep, user);
  else
    warn_of_refusal(roster, user->uid, client->peer.pid, too_much_work);
  TAILQ_REMOVE(&roster->departed, client, link);
  user->departed_count--;
  destroy_client(roster, client);
}

static bool retire_overdue(struct roster *roster) {
  for (int i = 0; i < EVENTS_PER_SERVICE; i++) {
    struct client *oldest = TAILQ_FIRST(&roster->departed);
    if (!oldest || roster->now_ns - oldest->disconnected_ns < DEPARTED_NS)
      return false;
    retire(roster, oldest);
  }
  return true;
}

/* A client that has left gives up its place early to one that has come. */
static bool make_room(struct roster *roster, const struct user *user) {
  bool user_is_full = user->client_count >= SMALLER(USER_CLIENTS_MAX, roster->clients_max / 2);
  if (!user_is_full && roster->client_count < roster->clients_max)
    return true;
  if (user_is_full && !user->departed_count)
    return false;
  struct client *client = TAILQ_FIRST(&roster->departed);
  while (client && user_is_full && client->user != user)
    client = TAILQ_NEXT(client, link);
  if (client)
    retire(roster, client);
  return client;
}

static struct user *get_user(struct roster *roster, uid_t uid) {
  struct user *user = table_get(&roster->users, uid);
  if (user || roster->users.count == USERS_MAX)
    return user;
  user = user_create(uid, roster->now_ns);
  if (user && table_put(&roster->users, uid, user) < 0) {
    user_destroy(user);
    return NULL;
  }
  return user;
}

static const char *describe_refusal(int error) {
  if (error == -EPERM)
    return "it sent no sealed memory";
  if (error == -EDQUOT)
    return too_much_work;
  if (error == -ENOTSUP)
    return "Tasks needs Linux 5.1 or later";
  return error == -EPROTO ? "it does not use this version of libcpustall-itt.so" : strerror(-error);
}

static void refuse(struct roster *roster, struct client *client, int error) {
  warn_of_refusal(roster, client->user->uid, client->peer.pid, describe_refusal(error));
  disconnect(roster, client);
}

/* While the gate holds the client, nothing may disconnect it, so its hang-up goes unwatched. */
static int take_region(struct roster *roster, struct client *client) {
  int fd = connection_receive(client->connection);
  int error = fd < 0 ? fd : view_open(&client->view, fd);
  if (error == 0)
    error = gate_watch(&roster->gate, EPOLL_CTL_DEL, client->connection->socket, 0, NULL);
  if (error == 0)
    error = gate_seal(&roster->gate, connection_settle(client->connection), client);
  if (error == 0)
    client->stage = CLIENT_SEALING;
  return error;
}

static void on_client(struct roster *roster, struct client *client) {
  int error = client->stage == CLIENT_READ ? -ECONNRESET : take_region(roster, client);
  if (error == -ECONNRESET)
    disconnect(roster, client);
  else if (error < 0 && error != -EAGAIN)
    refuse(roster, client, error);
}

static int start_reading(struct roster *roster, struct client *client) {
  if (!user_has_work_left(client->user, roster->now_ns))
    return -EDQUOT;
  /* With no events asked for, a hang-up is still reported. */
  int error = gate_watch(&roster->gate, EPOLL_CTL_ADD, client->connection->socket, 0, client);
  if (error == 0)
    error = client_start(client, roster->slow_ns, roster->now_ns);
  if (error < 0)
    return error;
  client->earlier = table_get(&roster->by_pid, (uint64_t)client->peer.pid);
  if (table_put(&roster->by_pid, (uint64_t)client->peer.pid, client) < 0)
    client->earlier = NULL;
  return 0;
}

static bool is_wanted(struct roster *roster, const struct peer *peer) {
  return roster->options->private_socket || peer_is_within(peer, roster->target);
}

static struct client *create_client(struct roster *roster, int socket,
                                    const struct ucred *credentials, const char **ret_why) {
  struct user *user = get_user(roster, credentials->uid);
  struct client *client = NULL;
  if (!user)
    *ret_why = "too many users are connected";
  else if (!user_has_work_left(user, roster->now_ns))
    *ret_why = too_much_work;
  else if (!make_room(roster, user))
    *ret_why = "too many processes are connected";
  else if (!(client = calloc(1, sizeof *client)))
    *ret_why = "out of memory";
  if (!client)
    return NULL;
  user_charge(user, USER_WORK_PER_CLIENT);
  user->client_count++;
  roster->client_count++;
  client->user = user;
  peer_init(&client->peer, socket, credentials);
  client->left_ns = client->peer.start_time ? UINT64_MAX : roster->now_ns;
  return client;
}

/* A refusal comes with a reason, unless the process is simply outside the target. */
static bool admit(struct roster *roster, struct connection *connection,
                  const struct ucred *credentials, const char **ret_why) {
  struct client *client = create_client(roster, connection->socket, credentials, ret_why);
  if (!client)
    return false;
  if (!is_wanted(roster, &client->peer)) {
    *ret_why = peer_is_placed(&client->peer, roster->target)
                   ? NULL
                   : "it ended before we could tell whether it was within the Target";
  } else if (gate_watch(&roster->gate, EPOLL_CTL_ADD, connection->socket, EPOLLIN, client) < 0) {
    *ret_why = "cannot watch its connection";
  } else {
    client->connection = connection;
    TAILQ_INSERT_TAIL(&roster->connected, client, link);
    on_client(roster, client);
    return true;
  }
  destroy_client(roster, client);
  return false;
}

static void on_connection(struct roster *roster, struct connection *connection) {
  struct ucred credentials = {0};
  const char *why = "the kernel does not say who it is";
  if (getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &credentials,
                 &(socklen_t){sizeof credentials}) == 0 &&
      admit(roster, connection, &credentials, &why))
    return;
  if (why)
    warn_of_refusal(roster, credentials.uid, credentials.pid, why);
  gate_turn_away(&roster->gate, connection);
}

static void on_gate(struct roster *roster) {
  struct gate *gate = &roster->gate;
  gate_service(gate);
  struct client *client;
  for (int i = 0, error; i < EVENTS_PER_SERVICE && (client = gate_next_sealed(gate, &error)); i++)
    if (error < 0 || (error = start_reading(roster, client)) < 0)
      refuse(roster, client, error);
  struct connection *connection;
  for (int i = 0; i < EVENTS_PER_SERVICE && (connection = gate_accept(gate)); i++)
    on_connection(roster, connection);
}

static bool service(struct roster *roster, int wait_ms) {
  struct epoll_event events[EVENTS_PER_SERVICE];
  int count = epoll_wait(roster->gate.epoll, events, EVENTS_PER_SERVICE, wait_ms);
  roster->now_ns = clock_monotonic_ns() - (uint64_t)roster->clock_offset_ns;
  for (int i = 0; i < count; i++) {
    if (events[i].data.ptr == &roster->gate)
      on_gate(roster);
    else
      on_client(roster, events[i].data.ptr);
  }
  return retire_overdue(roster) || count > 0;
}

void roster_service(struct roster *roster) {
  service(roster, 0);
}

/* One command may have no next interval, and no stranger can be the one to keep it waiting. */
void roster_catch_up(struct roster *roster) {
  for (int i = 0; i < CATCH_UP_SERVICES; i++) {
    bool wait = roster->options->private_socket && roster->gate.sealing_count;
    if (!service(roster, wait ? SEALER_PATIENCE_MS : 0) && !wait)
      break;
  }
}

static bool destroy_if_idle(void *user, void *roster) {
  if (!user_is_idle(user, ((struct roster *)roster)->now_ns))
    return false;
  user_destroy(user);
  return true;
}

void roster_review(struct roster *roster) {
  for (struct client *client = TAILQ_FIRST(&roster->connected), *next; client; client = next) {
    next = TAILQ_NEXT(client, link);
    if (client->stage == CLIENT_SEALING)
      continue;
    /* A process stays within a pid target when its parent ends. */
    if (!peer_refresh(&client->peer) ||
        (roster->target->kind == TARGET_CGROUP && !is_wanted(roster, &client->peer)))
      disconnect(roster, client);
  }
  table_remove_if(&roster->users, destroy_if_idle, roster);
  gate_review(&roster->gate);
}

int roster_init(struct roster *roster, const struct task_options *options,
                const struct target *target) {
  double slow_ns = options->slow_ms * (double)NS_PER_MS + 0.5;
  roster->options = options;
  roster->target = target;
  roster->slow_ns = slow_ns < (double)REGION_LONGEST_NS ? (uint64_t)slow_ns : REGION_LONGEST_NS;
  roster->clock_offset_ns = peer_read_clock_offset_ns(getpid());
  roster->now_ns = clock_monotonic_ns() - (uint64_t)roster->clock_offset_ns;
  roster->clients_max = SMALLER(descriptors_limit() / 4, CLIENTS_MAX);
  TAILQ_INIT(&roster->connected);
  TAILQ_INIT(&roster->departed);
  return gate_init(&roster->gate, options->socket, roster->clients_max);
}

void roster_deinit(struct roster *roster) {
  /* First, or those we disconnect would come back to a socket that nobody reads. */
  listener_close(&roster->gate.listener);
  while (!TAILQ_EMPTY(&roster->connected))
    disconnect(roster, TAILQ_FIRST(&roster->connected));
  for (struct client *client; (client = TAILQ_FIRST(&roster->departed));) {
    TAILQ_REMOVE(&roster->departed, client, link);
    destroy_client(roster, client);
  }
  gate_deinit(&roster->gate);
  size_t position = 0;
  for (struct user *user; (user = table_next(&roster->users, &position));)
    user_destroy(user);
  table_deinit(&roster->users);
  table_deinit(&roster->by_pid);
}
