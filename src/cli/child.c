#include "cli/child.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/file.h"
#include "base/signals.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define NOT_STARTED 127
/* What the names of our own helper processes begin with. */
#define HELPER_PREFIX "cpustall"

static sigset_t awaited_signals(void) {
  static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  for (size_t i = 0; i < ARRAY_LENGTH(interruptions); i++)
    signals_add_unless_ignored(&signals, interruptions[i]);
  return signals;
}

static _Noreturn void wait_then_exec(const struct child_options *options, int channel,
                                     const sigset_t *mask) {
  char go;
  if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1) {
    sigprocmask(SIG_SETMASK, mask, NULL);
    descriptors_restore_limit();
    dup2(options->output_fd, STDOUT_FILENO);
    dup2(options->error_fd, STDERR_FILENO);
    execvp(options->command[0], options->command);
    int error = errno;
    send(channel, &error, sizeof error, MSG_NOSIGNAL);
  }
  _exit(NOT_STARTED);
}

static int cannot_run(const char *program, int error, struct problem *problem) {
  return problem_set(problem, -error, "cannot run %s: %s", program, strerror(error));
}

int child_init(struct child *child, const struct child_options *options, struct problem *problem) {
  *child = (struct child){.program = options->command[0], .channel = -1};
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
    return cannot_run(child->program, errno, problem);
  /* An inherited SIG_IGN would have the kernel reap it at once. */
  signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  sigset_t signals = awaited_signals();
  sigprocmask(SIG_BLOCK, &signals, &child->old_mask);
  child->pid = fork();
  int error = errno;
  if (child->pid == 0) {
    close(ends[0]);
    wait_then_exec(options, ends[1], &child->old_mask);
  }
  close(ends[1]);
  child->channel = ends[0];
  if (child->pid > 0)
    return 0;
  child_deinit(child);
  return cannot_run(child->program, error, problem);
}

/* Finds none on a kernel that lacks the file. */
static void find_orphans(struct orphans *orphans) {
  char path[64];
  snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
  CLEANUP_FREE char *list = NULL;
  if (file_read(path, MIB, &list, NULL) < 0)
    return;
  char *rest;
  for (char *word = strtok_r(list, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
    pid_t pid = (pid_t)strtol(word, NULL, 10);
    char name[sizeof orphans->first_name];
    bool running = waitpid(pid, NULL, WNOHANG) == 0;
    if (!running || file_read_line(name, sizeof name, "/proc/%d/comm", pid) < 0 ||
        starts_with(name, HELPER_PREFIX))
      continue;
    if (!orphans->count) {
      orphans->first_pid = pid;
      memcpy(orphans->first_name, name, sizeof name);
    }
    orphans->count++;
  }
}

void child_deinit(struct child *child) {
  bool started = child->channel < 0;
  cleanup_close(&child->channel);
  struct rusage usage;
  if (child->pid > 0 && wait4(child->pid, NULL, started ? WNOHANG : 0, &usage) > 0) {
    child->user_cpu_ns =
        (uint64_t)usage.ru_utime.tv_sec * NS_PER_S + (uint64_t)usage.ru_utime.tv_usec * 1000;
    find_orphans(&child->orphans);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  /* A second Ctrl-C, pressed while we finished, would otherwise cost the report. */
  sigset_t signals = awaited_signals();
  for (;;) {
    int pending = sigtimedwait(&signals, NULL, &(struct timespec){0});
    if (pending < 0)
      break;
    if (pending != SIGCHLD)
      child->interrupted = true;
  }
  sigprocmask(SIG_SETMASK, &child->old_mask, NULL);
}

int child_start(struct child *child, struct problem *problem) {
  int error = 0;
  /* A successful exec closes the other end without a word. */
  if (send(child->channel, "", 1, MSG_NOSIGNAL) < 0 ||
      TEMP_FAILURE_RETRY(read(child->channel, &error, sizeof error)) < 0)
    error = errno;
  if (error)
    return cannot_run(child->program, error, problem);
  cleanup_close(&child->channel);
  return 0;
}

/* As init would: a script may be waiting for the pid of a daemon to go. */
static void reap_orphans(const struct child *child) {
  for (;;) {
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || !info.si_pid ||
        info.si_pid == child->pid)
      return;
    waitpid(info.si_pid, NULL, WNOHANG);
  }
}

static bool has_ended(struct child *child) {
  reap_orphans(child);
  siginfo_t info = {0};
  if (waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || !info.si_pid)
    return false;
  if (info.si_code == CLD_EXITED)
    child->exit_status = info.si_status;
  else
    child->fatal_signal = info.si_status;
  child->ended = true;
  return true;
}

void child_wait(struct child *child, uint64_t deadline_ns) {
  sigset_t signals = awaited_signals();
  while (!has_ended(child)) {
    uint64_t left_ns = clock_ns_until(deadline_ns);
    if (!left_ns)
      return;
    struct timespec left = {(time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S)};
    siginfo_t info;
    int number = sigtimedwait(&signals, &info, &left);
    if (number < 0 || number == SIGCHLD)
      continue;
    /* What comes from the terminal has reached the child too. */
    if (info.si_code != SI_KERNEL)
      kill(child->pid, number);
    child->interrupted = true;
    return;
  }
}

bool child_succeeded(const struct child *child, struct problem *problem) {
  if (!child->ended)
    problem_set(problem, 0, "%s is still running, as process %d", child->program, child->pid);
  else if (child->fatal_signal)
    problem_set(problem, 0, "%s was ended by signal %d (%s)", child->program, child->fatal_signal,
                strsignal(child->fatal_signal));
  else if (child->exit_status)
    problem_set(problem, 0, "%s exited with status %d", child->program, child->exit_status);
  return child->ended && !child->fatal_signal && !child->exit_status;
}
