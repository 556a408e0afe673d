/* The instructions that time a single load, for each architecture. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)

/* The fences keep the counter's read in order with the load between two of them. */
static inline uint64_t load_timer_ticks(void) {
  uint32_t low, high;
  __asm__ volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
  return (uint64_t)high << 32 | low;
}

static inline void load_timer_flush(const volatile void *line) {
  __asm__ volatile("clflush (%0)" : : "r"(line) : "memory");
}

static inline void load_timer_await_flushes(void) {
  __asm__ volatile("mfence" : : : "memory");
}

#elif defined(__aarch64__)

static inline uint64_t load_timer_ticks(void) {
  uint64_t ticks;
  __asm__ volatile("dsb ld; isb; mrs %0, cntvct_el0; isb" : "=r"(ticks) : : "memory");
  return ticks;
}

static inline void load_timer_flush(const volatile void *line) {
  __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
}

static inline void load_timer_await_flushes(void) {
  __asm__ volatile("dsb sy" : : : "memory");
}

#else
#error "cpustall runs on x86-64 and aarch64"
#endif

/* Not instrumented, since a sanitizer's own loads would be timed too. */
static inline __attribute__((no_sanitize("address", "thread", "undefined"))) uint64_t
load_timer_time(const volatile uint64_t *line) {
  uint64_t start = load_timer_ticks();
  (void)*line;
  return load_timer_ticks() - start;
}
