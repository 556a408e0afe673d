#include "tasks/client_table.h"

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
#define SEALER_TIMEOUT_MS 100

static const char too_much_work[] = "the user's processes take too much work";

static void warn_of_refusal(struct client_table *clients, uid_t uid, pid_t pid, const char *why) {
  drops_add(DROP_TASK_CLIENTS, 1);
  if (clients->now_ns < clients->next_warning_ns)
    return;
  clients->next_warning_ns = clients->now_ns + WARN_EVERY_NS;
  log_message(LOG_LEVEL_WARNING, "tasks: not measuring process %d of user %u: %s", pid, uid, why);
}

static void unlink_from_pid(struct client_table *clients, struct client *client) {
  struct client *later = table_get(&clients->by_pid, (uint64_t)client->peer.pid);
  if (later == client) {
    if (client->earlier)
      table_put(&clients->by_pid, (uint64_t)client->peer.pid, client->earlier);
    else
      table_remove(&clients->by_pid, (uint64_t)client->peer.pid);
    return;
  }
  while (later && later->earlier != client)
    later = later->earlier;
  if (later)
    later->earlier = client->earlier;
}

static void destroy_client(struct client_table *clients, struct client *client) {
  unlink_from_pid(clients, client);
  client->user->client_count--;
  clients->client_count--;
  view_close(&client->view);
  peer_deinit(&client->peer);
  free(client);
}

static void disconnect(struct client_table *clients, struct client *client) {
  acceptor_epoll_ctl(&clients->acceptor, EPOLL_CTL_DEL, client->connection->socket, 0, NULL);
  acceptor_close(&clients->acceptor, client->connection);
  client->connection = NULL;
  TAILQ_REMOVE(&clients->connected, client, link);
  if (client->stage != CLIENT_READ) {
    destroy_client(clients, client);
    return;
  }
  view_ask_for_check(&client->view);
  client->left_ns = SMALLER(client->left_ns, clients->now_ns);
  client->disconnected_ns = clients->now_ns;
  client->user->departed_count++;
  TAILQ_INSERT_TAIL(&clients->departed, client, link);
}

static void retire(struct client_table *clients, struct client *client) {
  struct user *user = client->user;
  if (user_has_work_left(user, clients->now_ns))
    client_take(client, &clients->names, clients->slow_ns, clients->now_ns, user_keep, user);
  else
    warn_of_refusal(clients, user->uid, client->peer.pid, too_much_work);
  TAILQ_REMOVE(&clients->departed, client, link);
  user->departed_count--;
  destroy_client(clients, client);
}

static bool retire_overdue(struct client_table *clients) {
  for (int i = 0; i < EVENTS_PER_SERVICE; i++) {
    struct client *oldest = TAILQ_FIRST(&clients->departed);
    if (!oldest || clients->now_ns - oldest->disconnected_ns < DEPARTED_NS)
      return false;
    retire(clients, oldest);
  }
  return true;
}

/* A client that has left gives up its place early to one that has come. */
static bool make_room(struct client_table *clients, const struct user *user) {
  bool user_is_full = user->client_count >= SMALLER(USER_CLIENTS_MAX, clients->clients_max / 2);
  if (!user_is_full && clients->client_count < clients->clients_max)
    return true;
  if (user_is_full && !user->departed_count)
    return false;
  struct client *client = TAILQ_FIRST(&clients->departed);
  while (client && user_is_full && client->user != user)
    client = TAILQ_NEXT(client, link);
  if (client)
    retire(clients, client);
  return client;
}

static struct user *get_user(struct client_table *clients, uid_t uid) {
  struct user *user = table_get(&clients->users, uid);
  if (user || clients->users.count == USERS_MAX)
    return user;
  user = user_create(uid, clients->now_ns);
  if (user && table_put(&clients->users, uid, user) < 0) {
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

static void refuse(struct client_table *clients, struct client *client, int error) {
  warn_of_refusal(clients, client->user->uid, client->peer.pid, describe_refusal(error));
  disconnect(clients, client);
}

/* While the acceptor holds the client, nothing may disconnect it, so its hang-up goes unwatched. */
static int take_region(struct client_table *clients, struct client *client) {
  int fd = connection_receive(client->connection);
  int error = fd < 0 ? fd : view_open(&client->view, fd);
  if (error == 0)
    error =
        acceptor_epoll_ctl(&clients->acceptor, EPOLL_CTL_DEL, client->connection->socket, 0, NULL);
  if (error == 0)
    error = acceptor_seal(&clients->acceptor, connection_settle(client->connection), client);
  if (error == 0)
    client->stage = CLIENT_SEALING;
  return error;
}

static void on_client(struct client_table *clients, struct client *client) {
  int error = client->stage == CLIENT_READ ? -ECONNRESET : take_region(clients, client);
  if (error == -ECONNRESET)
    disconnect(clients, client);
  else if (error < 0 && error != -EAGAIN)
    refuse(clients, client, error);
}

static int start_reading(struct client_table *clients, struct client *client) {
  if (!user_has_work_left(client->user, clients->now_ns))
    return -EDQUOT;
  /* With no events asked for, a hang-up is still reported. */
  int error =
      acceptor_epoll_ctl(&clients->acceptor, EPOLL_CTL_ADD, client->connection->socket, 0, client);
  if (error == 0)
    error = client_start(client, clients->slow_ns, clients->now_ns);
  if (error < 0)
    return error;
  client->earlier = table_get(&clients->by_pid, (uint64_t)client->peer.pid);
  if (table_put(&clients->by_pid, (uint64_t)client->peer.pid, client) < 0)
    client->earlier = NULL;
  return 0;
}

static bool is_wanted(struct client_table *clients, const struct peer *peer) {
  return clients->options->private_socket || peer_is_within(peer, clients->target);
}

/* NULL when the user may have one more client. */
static const char *make_room_or_say_why(struct client_table *clients, struct user *user) {
  if (!user)
    return "too many users are connected";
  if (!user_has_work_left(user, clients->now_ns))
    return too_much_work;
  return make_room(clients, user) ? NULL : "too many processes are connected";
}

static struct client *create_client(struct client_table *clients, int socket,
                                    const struct ucred *credentials, const char **ret_why) {
  struct user *user = get_user(clients, credentials->uid);
  const char *why = make_room_or_say_why(clients, user);
  struct client *client = why ? NULL : calloc(1, sizeof *client);
  if (!client) {
    *ret_why = why ? why : "out of memory";
    return NULL;
  }
  user_charge(user, USER_WORK_PER_CLIENT);
  user->client_count++;
  clients->client_count++;
  client->user = user;
  peer_init(&client->peer, socket, credentials);
  client->left_ns = client->peer.start_time ? UINT64_MAX : clients->now_ns;
  return client;
}

/* A refusal comes with a reason, unless the process is simply outside the target. */
static bool admit(struct client_table *clients, struct connection *connection,
                  const struct ucred *credentials, const char **ret_why) {
  struct client *client = create_client(clients, connection->socket, credentials, ret_why);
  if (!client)
    return false;
  if (!is_wanted(clients, &client->peer)) {
    *ret_why = peer_is_placed(&client->peer, clients->target)
                   ? NULL
                   : "it ended before we could tell whether it was within the Target";
  } else if (acceptor_epoll_ctl(&clients->acceptor, EPOLL_CTL_ADD, connection->socket, EPOLLIN,
                                client) < 0) {
    *ret_why = "cannot watch its connection";
  } else {
    client->connection = connection;
    TAILQ_INSERT_TAIL(&clients->connected, client, link);
    on_client(clients, client);
    return true;
  }
  destroy_client(clients, client);
  return false;
}

static void on_connection(struct client_table *clients, struct connection *connection) {
  struct ucred credentials = {0};
  const char *why = "the kernel does not say who it is";
  if (getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &credentials,
                 &(socklen_t){sizeof credentials}) == 0 &&
      admit(clients, connection, &credentials, &why))
    return;
  if (why)
    warn_of_refusal(clients, credentials.uid, credentials.pid, why);
  acceptor_refuse(&clients->acceptor, connection);
}

static void take_sealed(struct client_table *clients) {
  for (int i = 0; i < EVENTS_PER_SERVICE; i++) {
    int error;
    struct client *client = acceptor_next_sealed(&clients->acceptor, &error);
    if (!client)
      return;
    if (error == 0)
      error = start_reading(clients, client);
    if (error < 0)
      refuse(clients, client, error);
  }
}

static void take_connections(struct client_table *clients) {
  for (int i = 0; i < EVENTS_PER_SERVICE; i++) {
    struct connection *connection = acceptor_accept(&clients->acceptor);
    if (!connection)
      return;
    on_connection(clients, connection);
  }
}

static void on_acceptor(struct client_table *clients) {
  acceptor_service(&clients->acceptor);
  take_sealed(clients);
  take_connections(clients);
}

static bool service(struct client_table *clients, int wait_ms) {
  struct epoll_event events[EVENTS_PER_SERVICE];
  int count = epoll_wait(clients->acceptor.epoll, events, EVENTS_PER_SERVICE, wait_ms);
  clients->now_ns = clock_monotonic_ns() - (uint64_t)clients->clock_offset_ns;
  for (int i = 0; i < count; i++) {
    if (events[i].data.ptr == &clients->acceptor)
      on_acceptor(clients);
    else
      on_client(clients, events[i].data.ptr);
  }
  return retire_overdue(clients) || count > 0;
}

void client_table_service(struct client_table *clients) {
  service(clients, 0);
}

/* One command may have no next interval, and no stranger can be the one to keep it waiting. */
void client_table_catch_up(struct client_table *clients) {
  for (int i = 0; i < CATCH_UP_SERVICES; i++) {
    bool wait = clients->options->private_socket && clients->acceptor.sealing_count;
    if (!service(clients, wait ? SEALER_TIMEOUT_MS : 0) && !wait)
      break;
  }
}

static bool destroy_if_idle(void *user, void *clients) {
  if (!user_is_idle(user, ((struct client_table *)clients)->now_ns))
    return false;
  user_destroy(user);
  return true;
}

void client_table_review(struct client_table *clients) {
  for (struct client *client = TAILQ_FIRST(&clients->connected), *next; client; client = next) {
    next = TAILQ_NEXT(client, link);
    if (client->stage == CLIENT_SEALING)
      continue;
    /* A process stays within a pid target when its parent ends. */
    if (!peer_refresh(&client->peer) ||
        (clients->target->kind == TARGET_CGROUP && !is_wanted(clients, &client->peer)))
      disconnect(clients, client);
  }
  table_remove_if(&clients->users, destroy_if_idle, clients);
  acceptor_review(&clients->acceptor);
}

int client_table_init(struct client_table *clients, const struct task_options *options,
                      const struct target *target) {
  double slow_ns = options->slow_ms * (double)NS_PER_MS + 0.5;
  clients->options = options;
  clients->target = target;
  clients->slow_ns = slow_ns < (double)REGION_LONGEST_NS ? (uint64_t)slow_ns : REGION_LONGEST_NS;
  clients->clock_offset_ns = peer_read_clock_offset_ns(getpid());
  clients->now_ns = clock_monotonic_ns() - (uint64_t)clients->clock_offset_ns;
  clients->clients_max = SMALLER(descriptors_limit() / 4, CLIENTS_MAX);
  TAILQ_INIT(&clients->connected);
  TAILQ_INIT(&clients->departed);
  return acceptor_init(&clients->acceptor, options->socket, clients->clients_max);
}

void client_table_deinit(struct client_table *clients) {
  /* First, or those we disconnect would come back to a socket that nobody reads. */
  listener_close(&clients->acceptor.listener);
  while (!TAILQ_EMPTY(&clients->connected))
    disconnect(clients, TAILQ_FIRST(&clients->connected));
  while (!TAILQ_EMPTY(&clients->departed)) {
    struct client *client = TAILQ_FIRST(&clients->departed);
    TAILQ_REMOVE(&clients->departed, client, link);
    destroy_client(clients, client);
  }
  acceptor_deinit(&clients->acceptor);
  size_t position = 0;
  for (struct user *user = table_next(&clients->users, &position); user;
       user = table_next(&clients->users, &position))
    user_destroy(user);
  table_deinit(&clients->users);
  table_deinit(&clients->by_pid);
}
