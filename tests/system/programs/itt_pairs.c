/* itt_pairs KIND THREADS COUNT: prints the CPU nanoseconds that one repetition takes a thread. */
#ifdef WITH_INTEL_ITT
#include "itt.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS_MAX 64
#define NAMES 32

static __itt_domain *domain;
static __itt_string_handle *names[NAMES];
static const char *kind;
static long count;
static pthread_barrier_t start;

static void repeat(long thread, long times) {
  if (strcmp(kind, "clocks") == 0) {
    for (long i = 0; i < 2 * times; i++)
      now_ns();
  } else if (strcmp(kind, "overlapped") == 0) {
    for (long i = 0; i < times; i++) {
      __itt_id id = __itt_id_make(&domain, thread << 8 | i % 16);
      __itt_task_begin_overlapped(domain, id, __itt_null, names[0]);
      __itt_task_end_overlapped(domain, id);
    }
  } else {
    for (long i = 0, mask = strcmp(kind, "names") == 0 ? NAMES - 1 : 0; i < times; i++) {
      begin(domain, names[i & mask]);
      end(domain);
    }
  }
}

/* Threads that took turns on one CPU would never contend. */
static void take_own_cpu(long thread) {
  cpu_set_t allowed, own;
  sched_getaffinity(0, sizeof allowed, &allowed);
  CPU_ZERO(&own);
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET(cpu, &allowed) && thread-- == 0)
      CPU_SET(cpu, &own);
  sched_setaffinity(0, sizeof own, &own);
}

static double costs[THREADS_MAX];

static void *measure(void *cost) {
  long thread = (double *)cost - costs;
  struct timespec before, after;
  take_own_cpu(thread);
  repeat(thread, 100000);
  pthread_barrier_wait(&start);
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
  repeat(thread, count);
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
  *(double *)cost = ((after.tv_sec - before.tv_sec) * 1e9 + after.tv_nsec - before.tv_nsec) / count;
  return NULL;
}

int main(int argc, char **argv) {
  int thread_count = argc == 4 ? atoi(argv[2]) : 0;
  if (thread_count < 1 || thread_count > THREADS_MAX)
    return 2;
  kind = argv[1];
  count = atol(argv[3]);
  domain = __itt_domain_create("bench");
  for (int i = 0; i < NAMES; i++) {
    char text[16];
    snprintf(text, sizeof text, "task%d", i);
    names[i] = __itt_string_handle_create(text);
  }
  pthread_t threads[THREADS_MAX];
  pthread_barrier_init(&start, NULL, thread_count);
  for (int i = 0; i < thread_count; i++)
    pthread_create(&threads[i], NULL, measure, &costs[i]);
  double sum = 0;
  for (int i = 0; i < thread_count; i++) {
    pthread_join(threads[i], NULL);
    sum += costs[i];
  }
  printf("%f\n", sum / thread_count);
  return 0;
}
#endif
