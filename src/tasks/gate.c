#include "tasks/gate.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "tasks/view.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

/* After this many refusals, or with this many jobs waiting for a thread, we stop accepting until
 * a tick has passed. */
#define REFUSALS_MAX 256
#define BACKLOG_MAX 256
#define TICK_NS (100 * NS_PER_MS)
#define STUCK_NS NS_PER_S
#define SHUTDOWN_PATIENCE_NS (100 * NS_PER_MS)

struct sealing {
  struct job job;
  int fd, error;
  void *owner;
};

int gate_watch(struct gate *gate, int operation, int fd, uint32_t events, void *owner) {
  struct epoll_event event = {.events = events, .data.ptr = owner};
  return epoll_ctl(gate->epoll, operation, fd, &event) < 0 ? -errno : 0;
}

static void set_accepting(struct gate *gate, bool accepting) {
  gate_watch(gate, EPOLL_CTL_MOD, gate->listener.fd, accepting ? EPOLLIN : 0, gate);
  gate->accepting = accepting;
}

static void start_tick(struct gate *gate) {
  timerfd_settime(gate->tick, 0, &(struct itimerspec){.it_value.tv_nsec = TICK_NS}, NULL);
}

void gate_service(struct gate *gate) {
  for (struct job *job; (job = worker_collect(gate->closer)); gate->closing_count--)
    job->destroy(job);
  uint64_t ticks;
  if (read(gate->tick, &ticks, sizeof ticks) < 0)
    return;
  gate->refusals = 0;
  if (!gate->accepting)
    set_accepting(gate, true);
}

static bool is_backed_up(const struct gate *gate) {
  return gate->closing_count >= BACKLOG_MAX || gate->sealing_count > gate->sealing_max;
}

struct connection *gate_accept(struct gate *gate) {
  if (!gate->accepting || gate->listener.fd < 0)
    return NULL;
  struct connection *connection = NULL;
  int error = gate->refusals >= REFUSALS_MAX || is_backed_up(gate)
                  ? -EBUSY
                  : connection_accept(gate->listener.fd, &connection);
  if (error < 0 && error != -EAGAIN) {
    set_accepting(gate, false);
    start_tick(gate);
  }
  return connection;
}

/* A good message that we had no use for, as from a process outside the target, need not queue
 * behind a bad one. */
void gate_close(struct gate *gate, struct connection *connection) {
  if (connection->received < 0 && !connection->settled && connection_receive(connection) >= 0 &&
      view_check_memory(connection->received) == 0)
    close(connection_settle(connection));
  gate->closing_count += !connection_close(connection, gate->closer);
}

void gate_turn_away(struct gate *gate, struct connection *connection) {
  if (!gate->refusals++)
    start_tick(gate);
  gate_close(gate, connection);
}

static void seal(struct job *job) {
  struct sealing *sealing = (struct sealing *)job;
  sealing->error = view_seal_memory(sealing->fd);
}

static void destroy_sealing(struct job *job) {
  cleanup_close(&((struct sealing *)job)->fd);
  free(job);
}

int gate_seal(struct gate *gate, int fd, void *owner) {
  struct sealing *sealing = malloc(sizeof *sealing);
  if (!sealing) {
    close(fd);
    return -ENOMEM;
  }
  *sealing = (struct sealing){.job = {.run = seal, .destroy = destroy_sealing},
                              .fd = descriptor_move_high(fd),
                              .owner = owner};
  if (sealing->fd < 0 || worker_submit(gate->sealer, &sealing->job) < 0) {
    destroy_sealing(&sealing->job);
    return -EMFILE;
  }
  gate->sealing_count++;
  return 0;
}

void *gate_next_sealed(struct gate *gate, int *ret_error) {
  struct sealing *sealing = (struct sealing *)worker_collect(gate->sealer);
  if (!sealing)
    return NULL;
  void *owner = sealing->owner;
  *ret_error = sealing->error;
  destroy_sealing(&sealing->job);
  gate->sealing_count--;
  return owner;
}

static int start_listening(struct gate *gate, const char *path) {
  int error = listener_open(&gate->listener, path, &gate->diagnosis);
  if (error < 0)
    return error;
  gate->accepting = true;
  error = gate_watch(gate, EPOLL_CTL_ADD, gate->listener.fd, EPOLLIN, gate);
  if (error < 0) {
    listener_close(&gate->listener);
    diagnosis_set(&gate->diagnosis, SIGNAL_BROKEN, "cannot watch the socket: %s", strerror(-error));
  }
  return error;
}

void gate_review(struct gate *gate) {
  if (listener_is_reachable(&gate->listener))
    return;
  listener_close(&gate->listener);
  start_listening(gate, gate->listener.path);
}

const struct diagnosis *gate_diagnosis(const struct gate *gate) {
  static const struct diagnosis cannot_close = {
      SIGNAL_BROKEN, "new processes must wait: a client has sent descriptors that will not close",
      "end the process that sent them; earlier warnings name the users that were refused"};
  static const struct diagnosis cannot_seal = {
      SIGNAL_BROKEN, "new processes must wait: a client is keeping its memory from being sealed",
      "end that process, which is stuck in a write to a memfd"};
  if (worker_busy_ns(gate->sealer) > STUCK_NS)
    return &cannot_seal;
  if (is_backed_up(gate) && worker_busy_ns(gate->closer) > STUCK_NS)
    return &cannot_close;
  return &gate->diagnosis;
}

static int start_worker(struct gate *gate, const char *name, size_t jobs_max, struct worker **ret) {
  int error = worker_create(name, jobs_max, ret);
  return error < 0 ? error : gate_watch(gate, EPOLL_CTL_ADD, worker_fd(*ret), EPOLLIN, gate);
}

static int open_descriptors(struct gate *gate, size_t connections_max) {
  gate->epoll = descriptor_move_high(epoll_create1(EPOLL_CLOEXEC));
  gate->tick = descriptor_move_high(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
  if (gate->epoll < 0 || gate->tick < 0)
    return SMALLER(gate->epoll, gate->tick);
  int error = start_worker(gate, "cpustall-close", connections_max + BACKLOG_MAX, &gate->closer);
  if (error == 0)
    error = start_worker(gate, "cpustall-seal", connections_max, &gate->sealer);
  if (error == 0)
    error = gate_watch(gate, EPOLL_CTL_ADD, gate->tick, EPOLLIN, gate);
  return error;
}

int gate_init(struct gate *gate, const char *path, size_t connections_max) {
  gate->listener.fd = -1;
  /* Until it is sealed, even a client that has left takes up one of its user's places. */
  gate->sealing_max = SMALLER(connections_max / 4, BACKLOG_MAX);
  int error = open_descriptors(gate, connections_max);
  if (error < 0) {
    diagnosis_set(&gate->diagnosis, SIGNAL_BROKEN, "cannot start: %s", strerror(-error));
    return error;
  }
  return start_listening(gate, path);
}

void gate_deinit(struct gate *gate) {
  listener_close(&gate->listener);
  worker_destroy(gate->sealer, SHUTDOWN_PATIENCE_NS);
  worker_destroy(gate->closer, SHUTDOWN_PATIENCE_NS);
  cleanup_close(&gate->tick);
  cleanup_close(&gate->epoll);
}
