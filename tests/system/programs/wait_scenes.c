/* wait_scenes SCENE [ARGUMENT]...: programs whose waits are known. Each prints "ready" first,
 * unless the kernel lacks what it needs. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function, and its caller's frame, on the stack. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif
#define MS 1000000L

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static volatile sig_atomic_t troubled;

static int64_t clock_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static inline __attribute__((always_inline)) void sleep_ns(long ns) {
  nanosleep(&(struct timespec){ns / (1000 * MS), ns % (1000 * MS)}, NULL);
}

static FRAME void compute(long ns) {
  for (int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
       clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
    continue;
}

static void start_threads(long count, void *(*body)(void *)) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 * 1024);
  for (pthread_t thread; count > 0; count--)
    if (pthread_create(&thread, &small, body, NULL))
      abort();
}

static void ready(void) {
  puts("ready");
  fflush(stdout);
}

/* A clock that stands still while this thread runs or is ready to. */
static int64_t asleep_ns(void) {
  char text[96] = "";
  int fd = open("/proc/thread-self/schedstat", O_RDONLY);
  const char *queued = read(fd, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
  close(fd);
  if (!queued)
    abort();
  return clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_THREAD_CPUTIME_ID) - atoll(queued);
}

static FRAME void wait_100_us(void) {
  for (int i = 0; i < 700; i++)
    sleep_ns(MS / 10);
}

static FRAME void wait_5_ms(void) {
  for (int i = 0; i < 30; i++)
    sleep_ns(5 * MS);
}

static FRAME void wait_300_ms(void) {
  sleep_ns(300 * MS);
}

/* mixed ROUNDS: then prints the seconds that it slept in each of the three functions. */
static FRAME void mixed(long rounds) {
  void (*const waits[])(void) = {wait_100_us, wait_5_ms, wait_300_ms};
  int64_t totals[3] = {0};
  ready();
  for (long turn = 0; turn < 3 * rounds; turn++) {
    int64_t before = asleep_ns();
    waits[turn % 3]();
    totals[turn % 3] += asleep_ns() - before;
  }
  printf("%f %f %f\n", (double)totals[0] / 1e9, (double)totals[1] / 1e9, (double)totals[2] / 1e9);
}

static FRAME void *wait_for_work(void *unused) {
  pthread_mutex_lock(&mutex);
  for (;;)
    pthread_cond_wait(&work, &mutex);
  return unused;
}

static FRAME void the_one_that_matters(void) {
  sleep_ns(20 * MS);
}

/* pool THREADS WAKES: idle threads, of which the busy one wakes WAKES in each of its 50 turns a
 * second. */
static FRAME void pool(long threads, long wakes) {
  start_threads(threads, wait_for_work);
  ready();
  for (;;) {
    the_one_that_matters();
    for (long i = 0; i < wakes; i++)
      pthread_cond_signal(&work);
  }
}

static FRAME void *deadlocked(void *unused) {
  pthread_mutex_lock(&mutex);
  return unused;
}

/* deadlock THREADS */
static FRAME void deadlock(long threads) {
  pthread_mutex_lock(&mutex);
  start_threads(threads, deadlocked);
  ready();
  pause();
}

static FRAME void *read_socket(void *unused) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ||
      setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 100000},
                 sizeof(struct timeval)) < 0)
    abort();
  for (char byte; read(ends[0], &byte, 1) < 0;)
    continue;
  return unused;
}

static FRAME void *await_signal(void *unused) {
  sigset_t none;
  sigemptyset(&none);
  for (;;)
    sigtimedwait(&none, NULL, &(struct timespec){.tv_nsec = 100 * MS});
  return unused;
}

/* reasons: 3 threads wait for a mutex, 2 for a socket, 1 for a signal and 1 for a timer. */
static FRAME void reasons(void) {
  pthread_mutex_lock(&mutex);
  start_threads(3, deadlocked);
  start_threads(2, read_socket);
  start_threads(1, await_signal);
  ready();
  for (;;)
    poll(NULL, 0, 100);
}

static FRAME void *open_on_dead_server(void *unused) {
  open("mount/file", O_RDONLY);
  return unused;
}

/* stuck: a thread waits for a file system that never answers, on the folder "mount", and another
 * waits for work. The mount is private, and goes with the process. */
static FRAME void stuck(void) {
  char options[80];
  snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0",
           open("/dev/fuse", O_RDWR));
  if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
      mount("stuck", "mount", "fuse", 0, options) < 0)
    return;
  start_threads(1, open_on_dead_server);
  ready();
  wait_for_work(NULL);
}

static FRAME void *nap(void *unused) {
  for (;;)
    sleep_ns(20 * MS);
  return unused;
}

/* tar_pit: a thread whose stack is followed by memory that makes any reader wait for ever. */
static FRAME void tar_pit(void) {
  const size_t half = 256 * 1024;
  char *memory = mmap(NULL, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int faults = (int)syscall(SYS_userfaultfd, 0);
  struct uffdio_register pit = {.range = {(uintptr_t)memory + half, half},
                                .mode = UFFDIO_REGISTER_MODE_MISSING};
  pthread_attr_t attributes;
  pthread_t thread;
  if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) < 0 ||
      ioctl(faults, UFFDIO_REGISTER, &pit) < 0 || pthread_attr_init(&attributes) ||
      pthread_attr_setstack(&attributes, memory, half) ||
      pthread_create(&thread, &attributes, nap, NULL))
    return;
  ready();
  nap(NULL);
}

/* Leaves frames behind, where the variables of its caller's next callee will lie. */
static FRAME void litter(int depth) {
  if (depth)
    litter(depth - 1);
}

/* Unlike most of the C library, it does not save the frame pointer, whichever library that is. */
static inline __attribute__((always_inline)) void sleep_in_system_call(void) {
  syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 10 * MS}, NULL);
}

#define SLEEPS_WITH_BUFFER(name, size)                                                             \
  static FRAME void name(void) {                                                                   \
    char buffer[size];                                                                             \
    __asm__ volatile("" : : "r"(buffer) : "memory");                                               \
    sleep_in_system_call();                                                                        \
    __asm__ volatile("" : : "r"(buffer) : "memory");                                               \
  }

static volatile size_t buffer_size = 160;
SLEEPS_WITH_BUFFER(small_frame, 8)
SLEEPS_WITH_BUFFER(medium_frame, 1000)
SLEEPS_WITH_BUFFER(two_page_frame, 9000)
SLEEPS_WITH_BUFFER(ten_page_frame, 41000)
SLEEPS_WITH_BUFFER(growing_frame, buffer_size)

static FRAME void pushes_arguments(void) {
  syscall(SYS_futex, &(int){0}, 0, 0, &(struct timespec){.tv_nsec = 10 * MS}, NULL, 0);
}

/* frames ROUNDS: sleeps in frames of several kinds, on a stack that is full of old ones. */
static FRAME void frames(long rounds) {
  void (*const sleeps[])(void) = {small_frame,    medium_frame,  two_page_frame,
                                  ten_page_frame, growing_frame, pushes_arguments};
  const long count = sizeof sleeps / sizeof *sleeps;
  ready();
  for (long turn = 0; turn < count * rounds; turn++) {
    litter(3000);
    sleeps[turn % count]();
  }
}

static int journal;

static FRAME void flush_journal(void) {
  if (pwrite(journal, "entry", 5, 0) < 0 || fsync(journal) < 0)
    abort();
  sleep_ns(10 * MS);
}

static FRAME void record_order(void) {
  pthread_mutex_lock(&mutex);
  if (troubled)
    flush_journal();
  pthread_mutex_unlock(&mutex);
}

static FRAME void await_request(void) {
  sleep_ns(20 * MS);
}

static long request_ns;

static FRAME void *serve(void *unused) {
  for (;;) {
    await_request();
    compute(request_ns);
    record_order();
  }
  return unused;
}

static void switch_trouble(int signal_number) {
  troubled = signal_number == SIGUSR1;
}

/* service THREADS MICROSECONDS: each takes 50 requests a second, of that much CPU. From SIGUSR1 to
 * SIGUSR2 it syncs a file in the current folder and sleeps, under a mutex. */
static FRAME void service(long threads, long microseconds) {
  request_ns = microseconds * 1000;
  journal = open(".", O_WRONLY | O_TMPFILE, 0600);
  signal(SIGUSR1, switch_trouble);
  signal(SIGUSR2, switch_trouble);
  start_threads(threads - 1, serve);
  ready();
  serve(NULL);
}

int main(int argc, char **argv) {
  const char *scene = argc > 1 ? argv[1] : "";
  long first = argc > 2 ? atol(argv[2]) : 0, second = argc > 3 ? atol(argv[3]) : 0;
  if (strcmp(scene, "mixed") == 0)
    mixed(first);
  else if (strcmp(scene, "pool") == 0)
    pool(first, second);
  else if (strcmp(scene, "reasons") == 0)
    reasons();
  else if (strcmp(scene, "deadlock") == 0)
    deadlock(first);
  else if (strcmp(scene, "frames") == 0)
    frames(first);
  else if (strcmp(scene, "stuck") == 0)
    stuck();
  else if (strcmp(scene, "tar_pit") == 0)
    tar_pit();
  else if (strcmp(scene, "service") == 0)
    service(first, second);
  else
    return 2;
  return 0;
}
