#include "tasks/roster.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/drops.h"
#include "base/log.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#define CLIENTS_MAX 4096
#define USERS_MAX 64
#define EVENTS_PER_SERVICE 32
#define DEPARTED_NS NS_PER_S
#define WARN_EVERY_NS (600 * NS_PER_S)
/* After this many refusals, or with this many connections yet to be closed, we stop accepting until
 * a tick has passed. */
#define REFUSALS_MAX 256
#define CLOSING_MAX 256
#define TICK_NS (100 * NS_PER_MS)
#define CLOSER_PATIENCE_NS (100 * NS_PER_MS)

static const char too_much_work[] = "the user's processes take too much work";

static int watch(struct roster *roster, int operation, int fd, uint32_t events, void *owner) {
  struct epoll_event event = {.events = events, .data.ptr = owner};
  return epoll_ctl(roster->epoll, operation, fd, &event) < 0 ? -errno : 0;
}

static void set_accepting(struct roster *roster, bool accepting) {
  watch(roster, EPOLL_CTL_MOD, roster->listener.fd, accepting ? EPOLLIN : 0, &roster->listener);
  roster->accepting = accepting;
}

static void start_tick(struct roster *roster) {
  timerfd_settime(roster->tick, 0, &(struct itimerspec){.it_value.tv_nsec = TICK_NS}, NULL);
}

static void on_tick(struct roster *roster) {
  uint64_t count;
  if (read(roster->tick, &count, sizeof count) < 0)
    return;
  roster->refusals = 0;
  if (!roster->accepting)
    set_accepting(roster, true);
}

static void note_refusal(struct roster *roster) {
  if (!roster->refusals++)
    start_tick(roster);
}

static void warn_of_refusal(struct roster *roster, uid_t uid, pid_t pid, const char *why) {
  drops_add(DROP_TASK_CLIENTS, 1);
  if (roster->now_ns < roster->next_warning_ns)
    return;
  roster->next_warning_ns = roster->now_ns + WARN_EVERY_NS;
  log_message(LOG_LEVEL_WARNING, "tasks: not measuring process %d of user %u: %s", pid, uid, why);
}

/* A good message that we had no use for, as from a process outside the target, need not queue
 * behind a bad one. */
static void close_connection(struct roster *roster, struct connection *connection) {
  if (connection->received < 0 && !connection->settled && connection_receive(connection) >= 0 &&
      view_check_memory(connection->received) == 0)
    connection_settle(connection);
  roster->closing_count += !connection_close(connection, roster->closer);
}

static void on_closed(struct roster *roster) {
  for (struct job *job; (job = worker_collect(roster->closer)); roster->closing_count--)
    job->destroy(job);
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
  watch(roster, EPOLL_CTL_DEL, client->connection->socket, 0, NULL);
  close_connection(roster, client->connection);
  client->connection = NULL;
  TAILQ_REMOVE(&roster->connected, client, link);
  if (!client->view.region) {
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

static int take_region(struct roster *roster, struct client *client) {
  int fd = connection_receive(client->connection);
  int error = fd < 0 ? fd : client_open_region(client, fd, roster->slow_ns, roster->now_ns);
  if (error < 0)
    return error;
  connection_settle(client->connection);
  /* With no events asked for, a hang-up is still reported. */
  watch(roster, EPOLL_CTL_MOD, client->connection->socket, 0, client);
  client->earlier = table_get(&roster->by_pid, (uint64_t)client->peer.pid);
  if (table_put(&roster->by_pid, (uint64_t)client->peer.pid, client) < 0)
    client->earlier = NULL;
  return 0;
}

static const char *describe_refusal(int error) {
  if (error == -EPERM)
    return "it sent no sealed memory";
  return error == -EPROTO ? "it does not use this version of libcpustall-itt.so" : strerror(-error);
}

static void on_client(struct roster *roster, struct client *client) {
  int error = client->view.region ? -ECONNRESET : take_region(roster, client);
  if (error == 0 || error == -EAGAIN)
    return;
  if (error != -ECONNRESET)
    warn_of_refusal(roster, client->user->uid, client->peer.pid, describe_refusal(error));
  disconnect(roster, client);
}

static bool is_wanted(struct roster *roster, const struct peer *peer) {
  return roster->options->any_process || peer_is_within(peer, roster->target);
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
  } else if (watch(roster, EPOLL_CTL_ADD, connection->socket, EPOLLIN, client) < 0) {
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

static int accept_one(struct roster *roster) {
  if (roster->refusals >= REFUSALS_MAX || roster->closing_count >= CLOSING_MAX)
    return -EBUSY;
  struct connection *connection;
  int error = connection_accept(roster->listener.fd, &connection);
  if (error < 0)
    return error;
  struct ucred credentials = {0};
  const char *why = "the kernel does not say who it is";
  if (getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &credentials,
                 &(socklen_t){sizeof credentials}) == 0 &&
      admit(roster, connection, &credentials, &why))
    return 0;
  if (why)
    warn_of_refusal(roster, credentials.uid, credentials.pid, why);
  note_refusal(roster);
  close_connection(roster, connection);
  return 0;
}

static void on_listener(struct roster *roster) {
  int error = 0;
  for (int i = 0; error == 0 && i < EVENTS_PER_SERVICE; i++)
    error = accept_one(roster);
  if (error < 0 && error != -EAGAIN) {
    set_accepting(roster, false);
    start_tick(roster);
  }
}

bool roster_service(struct roster *roster) {
  struct epoll_event events[EVENTS_PER_SERVICE];
  int count = epoll_wait(roster->epoll, events, EVENTS_PER_SERVICE, 0);
  roster->now_ns = clock_monotonic_ns() - (uint64_t)roster->clock_offset_ns;
  for (int i = 0; i < count; i++) {
    void *owner = events[i].data.ptr;
    if (owner == &roster->listener)
      on_listener(roster);
    else if (owner == &roster->tick)
      on_tick(roster);
    else if (owner == roster->closer)
      on_closed(roster);
    else
      on_client(roster, owner);
  }
  return retire_overdue(roster) || count > 0;
}

static int start_listening(struct roster *roster) {
  int error = listener_open(&roster->listener, roster->options->socket, &roster->diagnosis);
  if (error < 0)
    return error;
  roster->accepting = true;
  error = watch(roster, EPOLL_CTL_ADD, roster->listener.fd, EPOLLIN, &roster->listener);
  if (error < 0) {
    listener_close(&roster->listener);
    diagnosis_set(&roster->diagnosis, SIGNAL_BROKEN, "cannot watch the socket: %s",
                  strerror(-error));
  }
  return error;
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
    /* A process stays within a pid target when its parent ends. */
    if (!peer_refresh(&client->peer) ||
        (roster->target->kind == TARGET_CGROUP && !is_wanted(roster, &client->peer)))
      disconnect(roster, client);
  }
  table_remove_if(&roster->users, destroy_if_idle, roster);
  if (!listener_is_reachable(&roster->listener)) {
    listener_close(&roster->listener);
    start_listening(roster);
  }
}

const struct diagnosis *roster_diagnosis(const struct roster *roster) {
  static const struct diagnosis stuck = {
      SIGNAL_BROKEN, "new processes must wait: a client has sent descriptors that will not close",
      "end the process that sent them; earlier warnings name the users that were refused"};
  bool is_stuck = roster->closing_count >= CLOSING_MAX && worker_busy_ns(roster->closer) > NS_PER_S;
  return is_stuck ? &stuck : &roster->diagnosis;
}

static int open_descriptors(struct roster *roster) {
  roster->epoll = descriptor_move_high(epoll_create1(EPOLL_CLOEXEC));
  roster->tick = descriptor_move_high(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
  if (roster->epoll < 0 || roster->tick < 0)
    return SMALLER(roster->epoll, roster->tick);
  int error = worker_create("cpustall-close", CLIENTS_MAX + CLOSING_MAX, &roster->closer);
  if (error == 0)
    error = watch(roster, EPOLL_CTL_ADD, worker_fd(roster->closer), EPOLLIN, roster->closer);
  if (error == 0)
    error = watch(roster, EPOLL_CTL_ADD, roster->tick, EPOLLIN, &roster->tick);
  return error;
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
  roster->listener.fd = -1;
  TAILQ_INIT(&roster->connected);
  TAILQ_INIT(&roster->departed);
  int error = open_descriptors(roster);
  if (error < 0) {
    diagnosis_set(&roster->diagnosis, SIGNAL_BROKEN, "cannot start: %s", strerror(-error));
    return error;
  }
  return start_listening(roster);
}

void roster_deinit(struct roster *roster) {
  listener_close(&roster->listener);
  while (!TAILQ_EMPTY(&roster->connected))
    disconnect(roster, TAILQ_FIRST(&roster->connected));
  for (struct client *client; (client = TAILQ_FIRST(&roster->departed));) {
    TAILQ_REMOVE(&roster->departed, client, link);
    destroy_client(roster, client);
  }
  worker_destroy(roster->closer, CLOSER_PATIENCE_NS);
  size_t position = 0;
  for (struct user *user; (user = table_next(&roster->users, &position));)
    user_destroy(user);
  table_deinit(&roster->users);
  table_deinit(&roster->by_pid);
  cleanup_close(&roster->tick);
  cleanup_close(&roster->epoll);
}
