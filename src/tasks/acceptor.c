#include "tasks/acceptor.h"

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
#define SHUTDOWN_TIMEOUT_NS (100 * NS_PER_MS)

struct sealing {
  struct job job;
  int fd, error;
  void *owner;
};

int acceptor_epoll_ctl(struct acceptor *acceptor, int operation, int fd, uint32_t events,
                       void *owner) {
  struct epoll_event event = {.events = events, .data.ptr = owner};
  return epoll_ctl(acceptor->epoll, operation, fd, &event) < 0 ? -errno : 0;
}

static void set_accepting(struct acceptor *acceptor, bool accepting) {
  acceptor_epoll_ctl(acceptor, EPOLL_CTL_MOD, acceptor->listener.fd, accepting ? EPOLLIN : 0,
                     acceptor);
  acceptor->accepting = accepting;
}

static void start_tick(struct acceptor *acceptor) {
  timerfd_settime(acceptor->tick, 0, &(struct itimerspec){.it_value.tv_nsec = TICK_NS}, NULL);
}

void acceptor_service(struct acceptor *acceptor) {
  for (struct job *job = worker_collect(acceptor->closer); job;
       job = worker_collect(acceptor->closer)) {
    job->destroy(job);
    acceptor->closing_count--;
  }
  uint64_t ticks;
  if (read(acceptor->tick, &ticks, sizeof ticks) < 0)
    return;
  acceptor->refusals = 0;
  if (!acceptor->accepting)
    set_accepting(acceptor, true);
}

static bool is_backed_up(const struct acceptor *acceptor) {
  return acceptor->closing_count >= BACKLOG_MAX || acceptor->sealing_count > acceptor->sealing_max;
}

struct connection *acceptor_accept(struct acceptor *acceptor) {
  if (!acceptor->accepting || acceptor->listener.fd < 0)
    return NULL;
  struct connection *connection = NULL;
  int error = acceptor->refusals >= REFUSALS_MAX || is_backed_up(acceptor)
                  ? -EBUSY
                  : connection_accept(acceptor->listener.fd, &connection);
  if (error < 0 && error != -EAGAIN) {
    set_accepting(acceptor, false);
    start_tick(acceptor);
  }
  return connection;
}

/* A good message that we had no use for, as from a process outside the target, need not queue
 * behind a bad one. */
void acceptor_close(struct acceptor *acceptor, struct connection *connection) {
  if (connection->received < 0 && !connection->settled && connection_receive(connection) >= 0 &&
      view_check_memory(connection->received) == 0)
    close(connection_settle(connection));
  if (!connection_close(connection, acceptor->closer))
    acceptor->closing_count++;
}

void acceptor_refuse(struct acceptor *acceptor, struct connection *connection) {
  if (acceptor->refusals == 0)
    start_tick(acceptor);
  acceptor->refusals++;
  acceptor_close(acceptor, connection);
}

static void seal(struct job *job) {
  struct sealing *sealing = (struct sealing *)job;
  sealing->error = view_seal_memory(sealing->fd);
}

static void destroy_sealing(struct job *job) {
  cleanup_close(&((struct sealing *)job)->fd);
  free(job);
}

int acceptor_seal(struct acceptor *acceptor, int fd, void *owner) {
  struct sealing *sealing = malloc(sizeof *sealing);
  if (!sealing) {
    close(fd);
    return -ENOMEM;
  }
  *sealing = (struct sealing){.job = {.run = seal, .destroy = destroy_sealing},
                              .fd = descriptor_move_high(fd),
                              .owner = owner};
  if (sealing->fd < 0 || worker_submit(acceptor->sealer, &sealing->job) < 0) {
    destroy_sealing(&sealing->job);
    return -EMFILE;
  }
  acceptor->sealing_count++;
  return 0;
}

void *acceptor_next_sealed(struct acceptor *acceptor, int *ret_error) {
  struct sealing *sealing = (struct sealing *)worker_collect(acceptor->sealer);
  if (!sealing)
    return NULL;
  void *owner = sealing->owner;
  *ret_error = sealing->error;
  destroy_sealing(&sealing->job);
  acceptor->sealing_count--;
  return owner;
}

static int start_listening(struct acceptor *acceptor, const char *path) {
  int error = listener_open(&acceptor->listener, path, &acceptor->diagnosis);
  if (error < 0)
    return error;
  acceptor->accepting = true;
  error = acceptor_epoll_ctl(acceptor, EPOLL_CTL_ADD, acceptor->listener.fd, EPOLLIN, acceptor);
  if (error < 0) {
    listener_close(&acceptor->listener);
    diagnosis_set(&acceptor->diagnosis, FEATURE_BROKEN, "cannot watch the socket: %s",
                  strerror(-error));
  }
  return error;
}

void acceptor_review(struct acceptor *acceptor) {
  if (listener_is_reachable(&acceptor->listener))
    return;
  listener_close(&acceptor->listener);
  start_listening(acceptor, acceptor->listener.path);
}

const struct diagnosis *acceptor_diagnosis(const struct acceptor *acceptor) {
  static const struct diagnosis cannot_close = {
      .state = FEATURE_BROKEN,
      .reason = "new processes must wait: a client has sent descriptors that will not close",
      .remedy =
          "end the process that sent them; earlier warnings name the users that were refused"};
  static const struct diagnosis cannot_seal = {
      .state = FEATURE_BROKEN,
      .reason = "new processes must wait: a client is keeping its memory from being sealed",
      .remedy = "end that process, which is stuck in a write to a memfd"};
  if (worker_busy_ns(acceptor->sealer) > STUCK_NS)
    return &cannot_seal;
  if (is_backed_up(acceptor) && worker_busy_ns(acceptor->closer) > STUCK_NS)
    return &cannot_close;
  return &acceptor->diagnosis;
}

static int start_worker(struct acceptor *acceptor, const char *name, size_t jobs_max,
                        struct worker **ret) {
  int error = worker_create(name, jobs_max, ret);
  return error < 0
             ? error
             : acceptor_epoll_ctl(acceptor, EPOLL_CTL_ADD, worker_fd(*ret), EPOLLIN, acceptor);
}

static int open_descriptors(struct acceptor *acceptor, size_t connections_max) {
  acceptor->epoll = descriptor_move_high(epoll_create1(EPOLL_CLOEXEC));
  acceptor->tick =
      descriptor_move_high(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
  if (acceptor->epoll < 0 || acceptor->tick < 0)
    return SMALLER(acceptor->epoll, acceptor->tick);
  int error =
      start_worker(acceptor, "cpustall-close", connections_max + BACKLOG_MAX, &acceptor->closer);
  if (error == 0)
    error = start_worker(acceptor, "cpustall-seal", connections_max, &acceptor->sealer);
  if (error == 0)
    error = acceptor_epoll_ctl(acceptor, EPOLL_CTL_ADD, acceptor->tick, EPOLLIN, acceptor);
  return error;
}

int acceptor_init(struct acceptor *acceptor, const char *path, size_t connections_max) {
  acceptor->listener.fd = -1;
  /* Until it is sealed, even a client that has left takes up one of its user's places. */
  acceptor->sealing_max = SMALLER(connections_max / 4, BACKLOG_MAX);
  int error = open_descriptors(acceptor, connections_max);
  if (error < 0) {
    diagnosis_set(&acceptor->diagnosis, FEATURE_BROKEN, "cannot start: %s", strerror(-error));
    return error;
  }
  return start_listening(acceptor, path);
}

void acceptor_deinit(struct acceptor *acceptor) {
  listener_close(&acceptor->listener);
  worker_destroy(acceptor->sealer, SHUTDOWN_TIMEOUT_NS);
  worker_destroy(acceptor->closer, SHUTDOWN_TIMEOUT_NS);
  cleanup_close(&acceptor->tick);
  cleanup_close(&acceptor->epoll);
}
