#include "base/thread.h"

#include "base/clock.h"

#include <signal.h>

int thread_start(const char *name, void *(*body)(void *), void *argument, pthread_t *ret) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(ret, NULL, body, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (!error)
    pthread_setname_np(*ret, name);
  return -error;
}

uint64_t thread_cpu_ns(pthread_t thread) {
  clockid_t clock;
  return pthread_getcpuclockid(thread, &clock) ? 0 : clock_read_ns(clock);
}

int thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline_ns) {
  struct timespec deadline = {.tv_sec = (time_t)(deadline_ns / NS_PER_S),
                              .tv_nsec = (long)(deadline_ns % NS_PER_S)};
  return -pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline);
}
