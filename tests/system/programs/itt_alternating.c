/* Two threads in turn spend a second of CPU in two alternating tasks, of about 67 and 22 us. */
#include "itt.h"

#include <pthread.h>
#include <stdio.h>

static __itt_domain *domain;
static unsigned long steps_per_us = 1000;

#define WORK(name, factor)                                                                         \
  static __attribute__((noinline)) void name(unsigned long steps) {                                \
    for (unsigned long value = 1; steps--;) {                                                      \
      value = value * (factor) + 1;                                                                \
      __asm__ volatile("" : "+r"(value));                                                          \
    }                                                                                              \
  }

WORK(calibrate, 1000003)
WORK(in_first, 1000033)
WORK(in_second, 1000037)
WORK(in_neither, 1000039)

static uint64_t thread_cpu_ns(void) {
  struct timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

static void *alternate(void *is_main) {
  __itt_string_handle *first = __itt_string_handle_create("first");
  __itt_string_handle *second = __itt_string_handle_create("second");
  for (uint64_t until = thread_cpu_ns() + 1000000000; thread_cpu_ns() < until;) {
    for (int i = 0; i < 100; i++) {
      begin(domain, first);
      in_first(33 * steps_per_us);
      begin(domain, second);
      in_second(22 * steps_per_us);
      end(domain);
      in_first(34 * steps_per_us);
      end(domain);
      in_neither(10 * steps_per_us);
    }
  }
  if (!is_main) {
    puts("done");
    fflush(stdout);
    getchar();
  }
  return NULL;
}

int main(void) {
  domain = __itt_domain_create("turns");
  uint64_t before = thread_cpu_ns();
  calibrate(5000000);
  steps_per_us = 5000000000 / (thread_cpu_ns() - before) + 1;
  alternate(&domain);
  pthread_t thread;
  pthread_create(&thread, NULL, alternate, NULL);
  pthread_join(thread, NULL);
  return 0;
}
