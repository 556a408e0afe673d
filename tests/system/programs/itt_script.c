/* Obeys one command a line, and answers each with "done". Its tasks are of domain "script". */
#include "itt.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define DESCRIPTORS_END 32

static __itt_domain *domain;
static char word[4096];
static long number;
static long clock_shift_s;

/* The collector calls this too, so tasks can have ended long ago without the test waiting. */
int clock_gettime(clockid_t clock, struct timespec *ret) {
  int result = (int)syscall(SYS_clock_gettime, clock, ret);
  ret->tv_sec += clock_shift_s;
  return result;
}

/* As on Linux before 5.14, which cannot populate pages on request. */
static bool refusing_advice;

int madvise(void *start, size_t size, int advice) {
  return (int)syscall(SYS_madvise, start, size, refusing_advice ? -1 : advice);
}

static void refuse_advice(void) {
  refusing_advice = true;
}

static void lock_memory(void) {
  assert(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
}

static void run_tasks(const char *name, long count) {
  __itt_string_handle *handle = __itt_string_handle_create(name);
  for (long i = 0; i < count; i++) {
    errno = EDOM;
    begin(domain, handle);
    end(domain);
    assert(errno == EDOM);
  }
}

static void tasks(void) {
  run_tasks(word, number);
}

static void open_task(void) {
  begin(domain, __itt_string_handle_create(word));
}

static void close_task(void) {
  end(domain);
}

static void run_numbered_tasks(long count) {
  for (long i = 0; i < count; i++) {
    char name[sizeof word + 32];
    snprintf(name, sizeof name, "%s%ld", word, i);
    run_tasks(name, 1);
  }
}

static void names(void) {
  run_numbered_tasks(number);
}

static void shift_clock(void) {
  clock_shift_s = number;
}

static void *brief_thread(void *unused) {
  run_tasks(word, 10);
  return unused;
}

static void *crowd_thread(void *barrier) {
  run_numbered_tasks(16);
  pthread_barrier_wait(barrier);
  return NULL;
}

static void threads_in_turn(void) {
  for (long i = 0; i < number; i++) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, brief_thread, NULL) == 0);
    pthread_join(thread, NULL);
  }
}

static void threads_at_once(void) {
  pthread_t *threads = calloc(number, sizeof *threads);
  pthread_barrier_t barrier;
  pthread_attr_t small;
  pthread_barrier_init(&barrier, NULL, number);
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 * 1024);
  for (long i = 0; i < number; i++)
    assert(pthread_create(&threads[i], &small, crowd_thread, &barrier) == 0);
  for (long i = 0; i < number; i++)
    pthread_join(threads[i], NULL);
  free(threads);
}

static pthread_t background;
static atomic_bool stopping;
static atomic_long background_count;

static void *keep_running(void *name) {
  while (!stopping) {
    run_tasks(name, 100);
    background_count += 100;
    sleep_ns(100000);
  }
  return NULL;
}

static void start_background(void) {
  assert(pthread_create(&background, NULL, keep_running, strdup(word)) == 0);
  while (!background_count)
    sleep_ns(100000);
}

static void stop_background(void) {
  stopping = true;
  pthread_join(background, NULL);
  printf("%ld ", background_count);
}

static void await_success(pid_t child) {
  int status;
  assert(waitpid(child, &status, 0) == child && status == 0);
}

/* Each child ends a task that was open at the fork, runs ten of its own and skips exit handlers. */
static void children(void) {
  for (long i = 0; i < number; i++) {
    pid_t child = fork();
    if (child == 0) {
      end(domain);
      run_tasks(word, 10);
      _exit(0);
    }
    await_success(child);
  }
}

/* The child takes over the commands. */
static void daemonize(void) {
  if (fork())
    _exit(0);
}

static void execute(void) {
  execl("/proc/self/exe", "itt_script", "announce", NULL);
  abort();
}

static void library(void) {
  void *handle = dlopen(word, RTLD_NOW);
  assert(handle);
  ((void (*)(long))dlsym(handle, "run_library_tasks"))(number);
  dlclose(handle);
}

static void close_descriptors(void) {
  for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_END; fd++)
    close(fd);
}

/* Puts a pipe in every place. The collector's come last, so that it never finds a low one free. */
static void reuse_descriptors(void) {
  int ends[2];
  assert(pipe(ends) == 0);
  for (int fd = DESCRIPTORS_END - 1; fd > STDERR_FILENO; fd--)
    assert(fd == ends[0] || dup2(ends[1], fd) == fd);
}

#define OWN_TEXT "the program's own"

static _Atomic uint64_t last_socket_ns;
static int own_file = -1, snatched = -1;

/* As if another thread had put a file of its own there, just as the call returned. */
static int maybe_snatch(const char *call, int fd) {
  if (own_file >= 0 && snatched < 0 && strcmp(call, word) == 0)
    snatched = dup2(own_file, fd);
  return fd;
}

int socket(int family, int type, int protocol) {
  last_socket_ns = now_ns();
  return maybe_snatch("socket", (int)syscall(SYS_socket, family, type, protocol));
}

int memfd_create(const char *name, unsigned flags) {
  return maybe_snatch("memfd_create", (int)syscall(SYS_memfd_create, name, flags));
}

/* Takes the result of the collector's first such call, and requires that the file is unharmed. */
static void snatch_descriptor(void) {
  FILE *file = tmpfile();
  assert(file && fputs(OWN_TEXT, file) >= 0 && fflush(file) == 0);
  own_file = fileno(file);
  run_tasks(word, 1);
  char text[2 * sizeof OWN_TEXT] = "";
  assert(pread(snatched, text, sizeof text - 1, 0) == sizeof OWN_TEXT - 1);
  assert(strcmp(text, OWN_TEXT) == 0);
}

/* Answers with the milliseconds for which the collector then opened nothing. */
static void time_reopening(void) {
  uint64_t closed_ns = now_ns();
  close_descriptors();
  while (last_socket_ns < closed_ns)
    sleep_ns(1000000);
  printf("%ld ", (long)((last_socket_ns - closed_ns) / 1000000));
}

static void check_descriptors(void) {
  for (int fd = STDERR_FILENO + 1, unread; fd < DESCRIPTORS_END; fd++)
    assert(fcntl(fd, F_GETPIPE_SZ) > 0 && ioctl(fd, FIONREAD, &unread) == 0 && unread == 0);
}

/* Writes over the part of the region that is in use, as a stray pointer might. */
static void scribble(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  unsigned long start = 0, stop = 0;
  for (char line[512]; !start && fgets(line, sizeof line, maps);)
    if (strstr(line, "cpustall-itt (deleted)"))
      assert(sscanf(line, "%lx-%lx", &start, &stop) == 2);
  fclose(maps);
  assert(start);
  uint64_t state = number;
  for (uint64_t *at = (uint64_t *)start; at < (uint64_t *)start + 128 * 1024; at++)
    *at = state = state * 6364136223846793005U + 1442695040888963407U;
}

#define COMMAND(function)                                                                          \
  { #function, function }

static const struct {
  const char *name;
  void (*run)(void);
} commands[] = {
    COMMAND(tasks),
    COMMAND(open_task),
    COMMAND(close_task),
    COMMAND(names),
    COMMAND(shift_clock),
    COMMAND(refuse_advice),
    COMMAND(lock_memory),
    COMMAND(threads_in_turn),
    COMMAND(threads_at_once),
    COMMAND(start_background),
    COMMAND(stop_background),
    COMMAND(children),
    COMMAND(daemonize),
    COMMAND(execute),
    COMMAND(library),
    COMMAND(close_descriptors),
    COMMAND(reuse_descriptors),
    COMMAND(check_descriptors),
    COMMAND(snatch_descriptor),
    COMMAND(time_reopening),
    COMMAND(scribble),
};

int main(int argc, char **argv) {
  (void)argv;
  setlinebuf(stdout);
  domain = __itt_domain_create("script");
  if (argc > 1)
    puts("done");
  for (char line[sizeof word], name[32]; fgets(line, sizeof line, stdin);) {
    assert(sscanf(line, "%31s %ld %4000[^\n]", name, &number, word) >= 1);
    size_t i = 0;
    while (strcmp(commands[i].name, name) != 0)
      assert(++i < sizeof commands / sizeof commands[0]);
    commands[i].run();
    puts("done");
  }
  return 0;
}
