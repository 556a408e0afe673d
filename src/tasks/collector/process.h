/* The life of the collector's state: loading, threads that come and go, fork and exit. */
#pragma once

#include "tasks/collector/abi.h"
#include "tasks/collector/history.h"

#define NESTING_MAX 256
#define NAME_CACHE_BITS 7

/* When something began or ended: by our clock, and by the program's if it gave a time. */
struct moment {
  uint64_t ns;
  uint64_t ticks; /* ITT_TIMESTAMP_NONE when it gave none */
  const struct itt_clock *clock;
};

struct open_task {
  const struct itt_domain *domain;
  struct moment began;
  uint8_t name;
};

struct cached_name {
  const struct itt_domain *domain;
  const void *subject;
  uint32_t load_count;
  uint8_t name;
};

/* It passes to a new thread when its own has ended. */
struct thread {
  struct store *store;
  uint32_t depth;
  struct thread *next_idle;
  uint64_t idle_since_ns;
  struct history history;
  struct cached_name names[1 << NAME_CACHE_BITS];
  struct open_task tasks[NESTING_MAX];
  struct block_table blocks;
};

extern pthread_key_t process_thread_key;
/* How many instrumented executables and libraries have loaded us. */
extern _Atomic uint32_t process_load_count;

/* Call for each of them. False when the collector cannot work in this process. */
bool process_load(void);
struct thread *process_add_thread(void);

/* The caller's state, or NULL for want of memory. */
static inline struct thread *process_thread(void) {
  struct thread *thread = pthread_getspecific(process_thread_key);
  return RARELY(!thread) ? process_add_thread() : thread;
}
