#include "push/stop.h"

#include "base/clock.h"
#include "base/signals.h"
#include "base/util.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

int stop_open(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  signals_add_unless_ignored(&signals, SIGINT);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  int fd = signalfd(-1, &signals, SFD_CLOEXEC);
  return fd < 0 ? negative_errno() : fd;
}

/* The signal is never read, so every later wait ends at once too. */
bool stop_wait(int stop, int other, uint64_t timeout_ns) {
  struct pollfd fds[] = {{.fd = stop, .events = POLLIN}, {.fd = other, .events = POLLIN}};
  struct timespec timeout = {(time_t)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S)};
  ppoll(fds, ARRAY_LENGTH(fds), &timeout, NULL);
  return !fds[0].revents;
}
