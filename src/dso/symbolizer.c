#include "dso/symbolizer.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/worker.h"
#include "dso/symbolizer_process.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#define RESTART_PAUSE_NS (500 * NS_PER_MS)
#define FAILED_START_PAUSE_NS NS_PER_S
#define PING_TIMEOUT_NS NS_PER_S
#define BAN_NS (60 * NS_PER_S)
#define BAN_DOUBLINGS_MAX 10
#define BANS_MAX 64
#define ERRNO_MAX 4095

struct ban {
  uint64_t file;
  uint32_t kind;
  int error;
  unsigned count;
  uint64_t until_ns;
};

struct connection {
  int socket;
  uint64_t generation;
};

struct symbolizer {
  atomic_size_t references;
  size_t max_cache_bytes;
  uint64_t timeout_ns;

  pthread_mutex_t start_mutex; /* held while the process is replaced or connected to */
  uint64_t next_start_ns;
  int start_error;

  pthread_mutex_t mutex; /* for the rest, and never held while blocking */
  struct symbolizer_process process;
  uint64_t generation; /* counts the processes that have been given up */
  bool running, stopped;
  int idle_sockets[WORKER_THREADS_MAX];
  size_t idle_count;
  uint64_t cpu_ns, earlier_cpu_ns;
  size_t cache_bytes;
  struct diagnosis failure; /* FEATURE_OFF when there has been none lately */
  struct ban bans[BANS_MAX];
  size_t bans_made;
};

int symbolizer_create(size_t cache_bytes, uint64_t timeout_ns, struct symbolizer **ret) {
  struct symbolizer *symbolizer = malloc(sizeof *symbolizer);
  if (!symbolizer)
    return -ENOMEM;
  *symbolizer = (struct symbolizer){.references = 1,
                                    .max_cache_bytes = cache_bytes,
                                    .timeout_ns = timeout_ns,
                                    .start_mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .process = NO_SYMBOLIZER_PROCESS};
  *ret = symbolizer;
  return 0;
}

struct symbolizer *symbolizer_hold(struct symbolizer *symbolizer) {
  symbolizer->references++;
  return symbolizer;
}

void symbolizer_release(struct symbolizer *symbolizer) {
  if (!symbolizer || --symbolizer->references)
    return;
  symbolizer_stop(symbolizer);
  symbolizer_process_deinit(&symbolizer->process);
  pthread_mutex_destroy(&symbolizer->start_mutex);
  pthread_mutex_destroy(&symbolizer->mutex);
  free(symbolizer);
}

/* With the mutex held. The clock of a process that has gone reads 0. */
static void update_cpu_time(struct symbolizer *symbolizer) {
  uint64_t cpu_ns = symbolizer->running ? clock_read_ns(symbolizer->process.cpu_clock) : 0;
  symbolizer->cpu_ns = LARGER(symbolizer->cpu_ns, cpu_ns);
}

/* With the mutex held. */
static void give_up_process(struct symbolizer *symbolizer, const char *reason) {
  if (!symbolizer->running)
    return;
  update_cpu_time(symbolizer);
  symbolizer_process_kill(&symbolizer->process);
  while (symbolizer->idle_count)
    close(symbolizer->idle_sockets[--symbolizer->idle_count]);
  symbolizer->earlier_cpu_ns += symbolizer->cpu_ns;
  symbolizer->cpu_ns = 0;
  symbolizer->cache_bytes = 0;
  symbolizer->running = false;
  symbolizer->generation++;
  diagnosis_set(&symbolizer->failure, FEATURE_BROKEN, SYMBOLIZER_NAME " %s, and is started again",
                reason);
}

void symbolizer_stop(struct symbolizer *symbolizer) {
  pthread_mutex_lock(&symbolizer->mutex);
  symbolizer->stopped = true;
  give_up_process(symbolizer, "was stopped");
  pthread_mutex_unlock(&symbolizer->mutex);
}

/* With the start mutex held. */
static int replace_process(struct symbolizer *symbolizer) {
  uint64_t pause_ns = clock_ns_until(symbolizer->next_start_ns);
  if (pause_ns && symbolizer->start_error)
    return symbolizer->start_error;
  if (pause_ns)
    poll(NULL, 0, (int)(pause_ns / NS_PER_MS));
  struct symbolizer_process process;
  struct problem problem;
  int error = symbolizer_process_start(symbolizer->max_cache_bytes, symbolizer->timeout_ns,
                                       &process, &problem);
  /* Whatever the cause, it says nothing about the file that was asked for. */
  symbolizer->start_error = error < 0 ? -ECHILD : 0;
  symbolizer->next_start_ns =
      clock_monotonic_ns() + (error < 0 ? FAILED_START_PAUSE_NS : RESTART_PAUSE_NS);

  pthread_mutex_lock(&symbolizer->mutex);
  struct symbolizer_process old = symbolizer->process;
  symbolizer->process = process;
  symbolizer->running = error == 0;
  if (error < 0) {
    diagnosis_set(&symbolizer->failure, FEATURE_BROKEN, "%s", problem.text);
    diagnosis_set_remedy(&symbolizer->failure,
                         "install it with the rest of cpustall, and restart collectd; until then "
                         "stacks have no names and few callers");
  }
  if (symbolizer->stopped)
    give_up_process(symbolizer, "was stopped");
  pthread_mutex_unlock(&symbolizer->mutex);
  symbolizer_process_deinit(&old);
  return symbolizer->start_error;
}

static int connect_anew(struct symbolizer *symbolizer, struct connection *ret) {
  pthread_mutex_lock(&symbolizer->start_mutex);
  pthread_mutex_lock(&symbolizer->mutex);
  int error = symbolizer->stopped ? -ECANCELED : 0;
  bool running = symbolizer->running;
  ret->generation = symbolizer->generation;
  pthread_mutex_unlock(&symbolizer->mutex);
  if (error == 0 && !running)
    error = replace_process(symbolizer);
  ret->socket = error < 0 ? error : symbolizer_process_connect(&symbolizer->process);
  pthread_mutex_unlock(&symbolizer->start_mutex);
  return SMALLER(ret->socket, 0);
}

static int take_connection(struct symbolizer *symbolizer, struct connection *ret) {
  pthread_mutex_lock(&symbolizer->mutex);
  *ret = (struct connection){.socket = -1, .generation = symbolizer->generation};
  if (symbolizer->idle_count)
    ret->socket = symbolizer->idle_sockets[--symbolizer->idle_count];
  pthread_mutex_unlock(&symbolizer->mutex);
  return ret->socket >= 0 ? 0 : connect_anew(symbolizer, ret);
}

static void put_connection(struct symbolizer *symbolizer, struct connection *connection,
                           size_t cache_bytes) {
  pthread_mutex_lock(&symbolizer->mutex);
  if (connection->generation == symbolizer->generation &&
      symbolizer->idle_count < ARRAY_LENGTH(symbolizer->idle_sockets)) {
    symbolizer->idle_sockets[symbolizer->idle_count++] = connection->socket;
    symbolizer->cache_bytes = SMALLER(cache_bytes, 2 * symbolizer->max_cache_bytes);
    connection->socket = -1;
  }
  pthread_mutex_unlock(&symbolizer->mutex);
}

/* Returns what went wrong with the connection. `ret_header` has what went wrong with the file. */
static int exchange(int socket, const struct request *request, const void *bytes, int fd,
                    uint64_t timeout_ns, struct reply *ret_header, void **ret_bytes) {
  uint64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
  int error = message_send(socket, request, sizeof *request, bytes, request->size, fd);
  if (error == 0)
    error = message_receive(socket, ret_header, sizeof *ret_header, NULL, deadline_ns);
  if (error < 0)
    return error;
  if (ret_header->error == -EOWNERDEAD || ret_header->error > 0 || ret_header->error < -ERRNO_MAX ||
      ret_header->size > REPLY_MAX_BYTES)
    return -EOWNERDEAD;
  *ret_bytes = malloc(ret_header->size + 1);
  if (!*ret_bytes)
    return -ENOMEM;
  return message_receive(socket, *ret_bytes, ret_header->size, NULL, deadline_ns);
}

/* With the mutex held. */
static struct ban *find_ban(struct symbolizer *symbolizer, const struct request *request) {
  for (size_t i = 0; i < SMALLER(symbolizer->bans_made, (size_t)BANS_MAX); i++)
    if (symbolizer->bans[i].file == request->file && symbolizer->bans[i].kind == request->kind)
      return &symbolizer->bans[i];
  return NULL;
}

/* With the mutex held. */
static void add_ban(struct symbolizer *symbolizer, const struct request *request, int error) {
  struct ban *ban = find_ban(symbolizer, request);
  if (!ban) {
    ban = &symbolizer->bans[symbolizer->bans_made++ % BANS_MAX];
    *ban = (struct ban){.file = request->file, .kind = request->kind};
  }
  ban->error = error;
  ban->until_ns = clock_monotonic_ns() + (BAN_NS << SMALLER(ban->count, BAN_DOUBLINGS_MAX));
  ban->count++;
}

static int check_ban(struct symbolizer *symbolizer, const struct request *request) {
  pthread_mutex_lock(&symbolizer->mutex);
  const struct ban *ban = find_ban(symbolizer, request);
  int error = ban && clock_monotonic_ns() < ban->until_ns ? ban->error : 0;
  pthread_mutex_unlock(&symbolizer->mutex);
  return error;
}

/* If so, a request that timed out was held up by its file. */
static bool answers_others(struct symbolizer *symbolizer, uint64_t generation) {
  struct connection connection;
  struct reply header = {0};
  CLEANUP_FREE void *bytes = NULL;
  bool answers = take_connection(symbolizer, &connection) == 0 &&
                 connection.generation == generation &&
                 exchange(connection.socket, &(struct request){.kind = REQUEST_PING}, NULL, -1,
                          PING_TIMEOUT_NS, &header, &bytes) == 0;
  cleanup_close(&connection.socket);
  return answers;
}

/* Returns -EPIPE if the request was not to blame, and may be made again. */
static int handle_failure(struct symbolizer *symbolizer, const struct request *request,
                          uint64_t generation, int error) {
  if (error != -EPIPE && error != -ETIMEDOUT && error != -EOWNERDEAD)
    return error;
  bool hung = error == -ETIMEDOUT;
  bool to_blame =
      request->file && (hung ? answers_others(symbolizer, generation) : error != -EPIPE);
  pthread_mutex_lock(&symbolizer->mutex);
  if (to_blame)
    add_ban(symbolizer, request, error);
  if (generation == symbolizer->generation)
    give_up_process(symbolizer, hung ? "hung" : "died");
  pthread_mutex_unlock(&symbolizer->mutex);
  return to_blame ? error : -EPIPE;
}

static int request_once(struct symbolizer *symbolizer, const struct request *request,
                        const void *bytes, int fd, struct symbolizer_reply *ret) {
  struct connection connection;
  struct reply header = {0};
  CLEANUP_FREE void *answer = NULL;
  int error = take_connection(symbolizer, &connection);
  if (error == 0)
    error =
        exchange(connection.socket, request, bytes, fd, symbolizer->timeout_ns, &header, &answer);
  if (error == 0)
    put_connection(symbolizer, &connection, header.cache_kib * KIB);
  cleanup_close(&connection.socket);
  if (error < 0)
    return handle_failure(symbolizer, request, connection.generation, error);
  if (header.error < 0)
    return header.error;
  *ret = (struct symbolizer_reply){.bytes = answer, .size = header.size, .damaged = header.damaged};
  answer = NULL;
  return 0;
}

int symbolizer_request(struct symbolizer *symbolizer, const struct request *request,
                       const void *bytes, int fd, struct symbolizer_reply *ret) {
  *ret = (struct symbolizer_reply){0};
  int error = check_ban(symbolizer, request);
  if (error == 0)
    error = request_once(symbolizer, request, bytes, fd, ret);
  if (error == -EPIPE)
    error = request_once(symbolizer, request, bytes, fd, ret);
  return error;
}

void symbolizer_tell(struct symbolizer *symbolizer, const struct request *request) {
  struct symbolizer_reply reply;
  symbolizer_request(symbolizer, request, NULL, -1, &reply);
  free(reply.bytes);
}

void symbolizer_start(struct symbolizer *symbolizer) {
  symbolizer_tell(symbolizer, &(struct request){.kind = REQUEST_PING});
}

uint64_t symbolizer_cpu_ns(struct symbolizer *symbolizer) {
  pthread_mutex_lock(&symbolizer->mutex);
  update_cpu_time(symbolizer);
  uint64_t cpu_ns = symbolizer->earlier_cpu_ns + symbolizer->cpu_ns;
  pthread_mutex_unlock(&symbolizer->mutex);
  return cpu_ns;
}

size_t symbolizer_bytes(struct symbolizer *symbolizer) {
  pthread_mutex_lock(&symbolizer->mutex);
  size_t bytes = symbolizer->cache_bytes;
  pthread_mutex_unlock(&symbolizer->mutex);
  return bytes;
}

bool symbolizer_diagnose(struct symbolizer *symbolizer, struct diagnosis *ret) {
  pthread_mutex_lock(&symbolizer->mutex);
  if (!symbolizer_process_is_alive(&symbolizer->process))
    give_up_process(symbolizer, "died");
  bool running = symbolizer->running;
  *ret = symbolizer->failure;
  if (running && ret->state == FEATURE_OFF)
    diagnosis_set(ret, FEATURE_WORKING, "programs' files are parsed in a sandbox");
  /* One that cannot be started stays broken. */
  if (running || symbolizer->process.socket >= 0)
    symbolizer->failure = (struct diagnosis){0};
  pthread_mutex_unlock(&symbolizer->mutex);
  return running;
}
