/* cpustall-symbolizer: the one process that parses other people's files. The plugin and the command
 * start it, and it ends when they close its socket. It never sees a register or a byte of a stack.
 *
 *   cpustall-symbolizer PROTOCOL CACHE_BYTES
 */
#include "base/clock.h"
#include "base/message.h"
#include "base/util.h"
#include "symbolizer/cfi_expression.h"
#include "symbolizer/requests.h"
#include "symbolizer/sandbox.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#define THREAD_STACK_BYTES (2 * MIB)
#define SIGNAL_STACK_BYTES (64 * KIB)
#define TRIM_PERIOD_MS 60000
/* Sorting a table takes several times what is kept of it. The rest is for code, stacks and xz. */
#define ADDRESS_SPACE_BYTES(cache_bytes) (4 * (cache_bytes) + 192 * MIB)

static struct file_cache cache;
static _Thread_local int connection = -1;

/* Tells the client which request it was, so that the others can be made again. */
static void own_up_to_crash(int number) {
  struct reply reply = {.error = -EOWNERDEAD};
  (void)!write(connection, &reply, sizeof reply);
  _exit(128 + number);
}

static void catch_crashes(void) {
  static const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  struct sigaction action = {.sa_handler = own_up_to_crash, .sa_flags = SA_ONSTACK};
  for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
    sigaction(numbers[i], &action, NULL);
}

static int serve_request(void) {
  struct request request;
  uint64_t bytes[REQUEST_MAX_BYTES / sizeof(uint64_t)];
  int fd = -1;
  int error = message_receive(connection, &request, sizeof request, &fd, NO_DEADLINE);
  if (error == 0 && request.size > sizeof bytes)
    error = -EMSGSIZE;
  if (error == 0)
    error = message_receive(connection, bytes, request.size, NULL, NO_DEADLINE);
  if (error < 0) {
    cleanup_close(&fd);
    return error;
  }
  struct answer answer = {0};
  struct reply reply = {.error = request_answer(&cache, &request, bytes, fd, &answer)};
  reply.size = reply.error == 0 ? (uint32_t)answer.size : 0;
  reply.damaged = answer.damaged;
  reply.cache_kib = (uint32_t)(file_cache_trim(&cache) / KIB);
  error = message_send(connection, &reply, sizeof reply, answer.bytes, reply.size, -1);
  answer_deinit(&answer);
  return error;
}

static void *serve_connection(void *argument) {
  connection = (int)(intptr_t)argument;
  /* A name nested deeply enough uses up the thread's own stack. */
  stack_t usual, spare = {.ss_sp = malloc(SIGNAL_STACK_BYTES), .ss_size = SIGNAL_STACK_BYTES};
  bool has_spare = spare.ss_sp && sigaltstack(&spare, &usual) == 0;
  while (serve_request() == 0)
    continue;
  if (has_spare)
    sigaltstack(&usual, NULL);
  free(spare.ss_sp);
  close(connection);
  return NULL;
}

static void accept_connections(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  for (;;) {
    if (poll(&(struct pollfd){.fd = SYMBOLIZER_SOCKET_FD, .events = POLLIN}, 1, TRIM_PERIOD_MS) <=
        0) {
      file_cache_trim(&cache);
      continue;
    }
    char byte;
    int fd = -1;
    pthread_t thread;
    if (message_receive(SYMBOLIZER_SOCKET_FD, &byte, 1, &fd, NO_DEADLINE) < 0)
      return;
    if (fd >= 0 && pthread_create(&thread, &attributes, serve_connection, (void *)(intptr_t)fd))
      close(fd);
  }
}

static int start(const char *protocol, size_t cache_bytes) {
  if (strcmp(protocol, SYMBOLIZER_PROTOCOL) != 0)
    return -EPROTONOSUPPORT;
  /* Each further arena would take 64 MiB of the address space. Large tables are mapped on their
   * own, so that their memory goes back when they do. */
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 256 * KIB);
  mallopt(M_TRIM_THRESHOLD, MIB);
  file_cache_init(&cache, cache_bytes);
  catch_crashes();
  int error = cfi_expression_init();
  return error < 0 ? error : sandbox_enter(ADDRESS_SPACE_BYTES(cache_bytes));
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs(SYMBOLIZER_NAME " is started by cpustall, and is of no use by itself\n", stderr);
    return 2;
  }
  struct reply greeting = {.error = start(argv[1], strtoull(argv[2], NULL, 10))};
  if (message_send(SYMBOLIZER_SOCKET_FD, &greeting, sizeof greeting, NULL, 0, -1) == 0 &&
      greeting.error == 0)
    accept_connections();
  /* Other threads may be stuck in a file. */
  _exit(greeting.error ? 1 : 0);
}
