#include "base/clock.h"

uint64_t clock_read_ns(clockid_t clock) {
  struct timespec now;
  if (clock_gettime(clock, &now) < 0)
    return 0;
  return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t clock_monotonic_ns(void) {
  return clock_read_ns(CLOCK_MONOTONIC);
}

uint64_t clock_ns_until(uint64_t deadline_ns) {
  uint64_t now_ns = clock_monotonic_ns();
  return deadline_ns > now_ns ? deadline_ns - now_ns : 0;
}

uint64_t clock_wall_ns(void) {
  return clock_read_ns(CLOCK_REALTIME);
}

uint64_t clock_thread_cpu_ns(void) {
  return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}
