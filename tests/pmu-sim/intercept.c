/* The C library's entry points. What is not about a simulated event goes straight through. */
#undef _FORTIFY_SOURCE
#include "sim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define TICK_NS 10000000

#define NEXT(name)                                                                                 \
  ({                                                                                               \
    static void *found;                                                                            \
    if (!found)                                                                                    \
      found = dlsym(RTLD_NEXT, #name);                                                             \
    (__typeof__(name) *)found;                                                                     \
  })

#define ONLY_ARGUMENT(last)                                                                        \
  ({                                                                                               \
    va_list arguments;                                                                             \
    va_start(arguments, last);                                                                     \
    unsigned long value = va_arg(arguments, unsigned long);                                        \
    va_end(arguments);                                                                             \
    value;                                                                                         \
  })

struct machine machine;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;

long real_syscall(long number, long a, long b, long c, long d, long e, long f) {
  long result = NEXT(syscall)(number, a, b, c, d, e, f);
  return result == -1 ? -errno : result;
}

uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

void give_up(const char *why) {
  fprintf(stderr, "pmu-sim: %s\n", why);
  abort();
}

void *resize(void *memory, size_t size) {
  memory = realloc(memory, size);
  if (!memory)
    give_up("out of memory");
  return memory;
}

static void enter(void) {
  pthread_mutex_lock(&lock);
  script_catch_up();
}

static long leave(long result) {
  pthread_mutex_unlock(&lock);
  if (result >= 0)
    return result;
  errno = (int)-result;
  return -1;
}

static void *tick(void *unused) {
  for (;;) {
    nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
    enter();
    for (int cpu = 0; cpu < machine.cpu_count; cpu++)
      cpu_settle(cpu);
    cpu_settle(ANY_CPU);
    for (struct ring *ring = machine.rings; ring; ring = ring->next)
      (ring->real_page ? backing_mirror : loads_play)(ring);
    leave(0);
  }
  return unused;
}

/* A child may close descriptors before it execs, so it must not inherit a held lock. */
static void before_fork(void) {
  pthread_mutex_lock(&lock);
}

static void after_fork(void) {
  pthread_mutex_unlock(&lock);
}

/* Runs at the first perf_event_open: after a daemon's fork, and never in a mere workload. */
static void start(void) {
  journal_open();
  script_open();
  pthread_atfork(before_fork, after_fork, after_fork);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  if (pthread_create(&thread, NULL, tick, NULL) != 0)
    give_up("cannot start its thread");
  pthread_setname_np(thread, "pmu-sim");
  pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  started = true;
}

static void start_and_enter(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  enter();
}

/* This one file changes too fast to be written from outside. */
EXPORT int open(const char *path, int flags, ...) {
  if (strcmp(path, "/proc/stat") != 0)
    return NEXT(open)(path, flags, ONLY_ARGUMENT(flags));
  start_and_enter();
  return (int)leave(cpu_time_open());
}

EXPORT long syscall(long number, ...) {
  long words[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; i++)
    words[i] = va_arg(arguments, long);
  va_end(arguments);
  if (number != SYS_perf_event_open)
    return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  start_and_enter();
  return leave(event_open((const struct perf_event_attr *)words[0], (pid_t)words[1], (int)words[2],
                          (int)words[3], (unsigned long)words[4]));
}

/* Returns with the lock held, or NULL without it. */
static struct event *enter_event(int fd) {
  if (!event_of(fd))
    return NULL;
  enter();
  struct event *event = event_of(fd);
  if (!event)
    leave(0);
  return event;
}

static struct event *enter_simulated(int fd) {
  struct event *event = enter_event(fd);
  if (!event || event->kind != EVENT_REAL)
    return event;
  leave(0);
  return NULL;
}

EXPORT ssize_t read(int fd, void *buffer, size_t size) {
  struct event *event = enter_simulated(fd);
  return event ? leave(event_read(event, buffer, size)) : NEXT(read)(fd, buffer, size);
}

EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room) {
  return size <= room ? read(fd, buffer, size) : NEXT(__read_chk)(fd, buffer, size, room);
}

EXPORT int ioctl(int fd, unsigned long request, ...) {
  unsigned long argument = ONLY_ARGUMENT(request);
  struct event *event = enter_event(fd);
  return event ? (int)leave(event_control(event, request, argument))
               : NEXT(ioctl)(fd, request, argument);
}

EXPORT int close(int fd) {
  struct event *event = enter_event(fd);
  if (event) {
    event_drop_descriptor(event, fd);
    leave(0);
  }
  return NEXT(close)(fd);
}

static int note_copy(int fd, int copy) {
  struct event *event = copy >= 0 ? enter_event(fd) : NULL;
  if (event) {
    event_add_descriptor(event, copy);
    leave(0);
  }
  return copy;
}

EXPORT int dup(int fd) {
  return note_copy(fd, NEXT(dup)(fd));
}

EXPORT int fcntl(int fd, int command, ...) {
  int result = NEXT(fcntl)(fd, command, ONLY_ARGUMENT(command));
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? note_copy(fd, result) : result;
}
EXPORT int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  struct event *event = flags & MAP_ANONYMOUS ? NULL : enter_simulated(fd);
  if (!event)
    return NEXT(mmap)(address, size, protection, flags, fd, offset);
  int error = offset == 0 && flags & MAP_SHARED ? ring_map(event, size, &address) : -EINVAL;
  return leave(error) < 0 ? MAP_FAILED : address;
}
EXPORT void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

EXPORT int munmap(void *address, size_t size) {
  if (machine.rings) {
    pthread_mutex_lock(&lock);
    struct ring *ring = ring_at(address);
    if (ring)
      ring_unmap(ring);
    leave(0);
  }
  return NEXT(munmap)(address, size);
}

static bool is_eventfd(int fd) {
  if (!event_of(fd))
    return false;
  pthread_mutex_lock(&lock);
  bool simulated = event_of(fd) && event_of(fd)->kind == EVENT_SIMULATED;
  leave(0);
  return simulated;
}

/* A perf descriptor is ready once for each wake-up, as an edge-triggered eventfd is. */
EXPORT int epoll_ctl(int epoll, int operation, int fd, struct epoll_event *interest) {
  if (!interest || !is_eventfd(fd))
    return NEXT(epoll_ctl)(epoll, operation, fd, interest);
  struct epoll_event edge = *interest;
  edge.events |= EPOLLET;
  return NEXT(epoll_ctl)(epoll, operation, fd, &edge);
}

/* The real kernel wakes the reader of a mirrored ring, who must then find the records. */
static int after_waiting(int result) {
  if (!started || result < 0)
    return result;
  pthread_mutex_lock(&lock);
  for (struct ring *ring = machine.rings; ring; ring = ring->next)
    if (ring->real_page)
      backing_mirror(ring);
  return (int)leave(result);
}

EXPORT int epoll_wait(int epoll, struct epoll_event *ready, int count, int timeout_ms) {
  return after_waiting(NEXT(epoll_wait)(epoll, ready, count, timeout_ms));
}

static int after_polling(const struct pollfd *fds, nfds_t count, int result) {
  uint64_t wakeups;
  for (nfds_t i = 0; result > 0 && i < count; i++)
    if (fds[i].revents & POLLIN && is_eventfd(fds[i].fd))
      NEXT(read)(fds[i].fd, &wakeups, sizeof wakeups);
  return after_waiting(result);
}

EXPORT int poll(struct pollfd *fds, nfds_t count, int timeout_ms) {
  return after_polling(fds, count, NEXT(poll)(fds, count, timeout_ms));
}

EXPORT int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                 const sigset_t *mask) {
  return after_polling(fds, count, NEXT(ppoll)(fds, count, timeout, mask));
}
