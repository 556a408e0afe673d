#include "dso/symbolizer_process.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/message.h"
#include "dso/installed.h"
#include "symbolizer/protocol.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define REAP_TIMEOUT_MS 100
/* P_PIDFD, which glibc declares only from 2.36. */
#define WAIT_BY_PIDFD ((idtype_t)3)

/* The plugin's file, or the command's. */
static bool find_own_file(char ret[PATH_MAX]) {
  static const char in_this_file;
  Dl_info info;
  struct link_map *map;
  if (!dladdr1(&in_this_file, &info, (void **)&map, RTLD_DL_LINKMAP))
    return false;
  return realpath(map->l_name[0] ? map->l_name : "/proc/self/exe", ret);
}

/* The one that was built or installed together with us, wherever that has been moved. Another user
 * may be able to write to a folder above ours, so it must have our own file's owner. */
static void find_program(char ret[PATH_MAX]) {
  static const char *const places[] = {"", "/..", "/../..", "/../libexec/cpustall",
                                       "/../../libexec/cpustall"};
  char own[PATH_MAX];
  struct stat own_status, status;
  if (find_own_file(own) && stat(own, &own_status) == 0) {
    *strrchr(own, '/') = '\0';
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
      snprintf(ret, PATH_MAX, "%s%s/" SYMBOLIZER_NAME, own, places[i]);
      if (lstat(ret, &status) == 0 && status.st_uid == own_status.st_uid)
        return;
    }
  }
  snprintf(ret, PATH_MAX, INSTALLED_SYMBOLIZER_DIRECTORY "/" SYMBOLIZER_NAME);
}

/* It has to name the last samples, and ends when its socket closes. So it has a process group of
 * its own against Ctrl-C, and blocks the signals that systemd sends to every process of a unit. */
static int spawn(char *program, size_t cache_bytes, int socket, pid_t *ret) {
  char protocol[] = SYMBOLIZER_PROTOCOL, size[32];
  snprintf(size, sizeof size, "%zu", cache_bytes);
  char *arguments[] = {program, protocol, size, NULL}, *environment[] = {NULL};
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGTERM);
  sigaddset(&blocked, SIGHUP);
  sigaddset(&blocked, SIGUSR1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = posix_spawn_file_actions_adddup2(&actions, socket, SYMBOLIZER_SOCKET_FD);
  if (!error)
    error = posix_spawn(ret, program, &actions, &attributes, arguments, environment);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  return -error;
}

/* Returns our end. */
static int open_socket_pair(int *ret_other_end) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
    return negative_errno();
  *ret_other_end = ends[1];
  return descriptor_move_high(ends[0]);
}

static int launch(char *program, size_t cache_bytes, struct symbolizer_process *process) {
  CLEANUP_CLOSE int other_end = -1;
  process->socket = open_socket_pair(&other_end);
  if (process->socket < 0)
    return process->socket;
  int error = spawn(program, cache_bytes, other_end, &process->pid);
  if (error < 0)
    return error;
  process->pidfd = descriptor_move_high((int)syscall(SYS_pidfd_open, process->pid, 0));
  return -clock_getcpuclockid(process->pid, &process->cpu_clock);
}

static int await_greeting(const struct symbolizer_process *process, uint64_t timeout_ns) {
  struct reply greeting;
  int error = message_receive(process->socket, &greeting, sizeof greeting, NULL,
                              clock_monotonic_ns() + timeout_ns);
  return error < 0 ? error : SMALLER(greeting.error, 0);
}

int symbolizer_process_start(size_t cache_bytes, uint64_t timeout_ns,
                             struct symbolizer_process *ret, struct problem *problem) {
  char program[PATH_MAX];
  find_program(program);
  *ret = NO_SYMBOLIZER_PROCESS;
  int error = launch(program, cache_bytes, ret);
  if (error == 0)
    error = await_greeting(ret, timeout_ns);
  if (error == 0)
    return 0;
  symbolizer_process_deinit(ret);
  if (error == -EPROTONOSUPPORT)
    return problem_set(problem, error, "%s is from another release", program);
  return problem_set(problem, error, "cannot start %s: %s", program, strerror(-error));
}

void symbolizer_process_kill(const struct symbolizer_process *process) {
  /* The first is enough unless the process is stopped; the second may need CAP_KILL. */
  if (process->socket >= 0)
    shutdown(process->socket, SHUT_RDWR);
  if (process->pidfd >= 0)
    syscall(SYS_pidfd_send_signal, process->pidfd, SIGKILL, NULL, 0);
}

void symbolizer_process_deinit(struct symbolizer_process *process) {
  symbolizer_process_kill(process);
  if (process->pidfd >= 0 &&
      poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, REAP_TIMEOUT_MS) > 0)
    waitid(WAIT_BY_PIDFD, (id_t)process->pidfd, &(siginfo_t){0}, WEXITED | WNOHANG);
  cleanup_close(&process->pidfd);
  cleanup_close(&process->socket);
  *process = NO_SYMBOLIZER_PROCESS;
}

bool symbolizer_process_is_alive(const struct symbolizer_process *process) {
  /* It says nothing on this socket after its greeting. */
  return process->socket >= 0 &&
         poll(&(struct pollfd){.fd = process->socket, .events = POLLIN}, 1, 0) <= 0;
}

int symbolizer_process_connect(const struct symbolizer_process *process) {
  CLEANUP_CLOSE int other_end = -1;
  int socket = open_socket_pair(&other_end);
  if (socket < 0)
    return socket;
  int error = message_send(process->socket, "", 1, NULL, 0, other_end);
  if (error == 0)
    return socket;
  close(socket);
  return error;
}
