#include "tasks/collector/process.h"

#include "tasks/collector/link.h"
#include "tasks/collector/spans.h"

#include <sys/mman.h>

/* Until a daemon says otherwise: the default of SlowMs. */
#define DEFAULT_SLOW_NS (100 * NS_PER_MS)
/* An ended thread's history rests this long for its last samples, unless this many are resting. */
#define REST_NS NS_PER_S
#define RESTING_MAX 128
#define RETRY_MEMORY_NS NS_PER_S

pthread_key_t process_thread_key;
_Atomic uint32_t process_load_count;

static bool usable;
static struct process {
  struct store *store;
  struct region *parent_region;
  struct thread *first_idle, *last_idle;
  size_t idle_count;
  _Atomic uint64_t retry_ns;
} process;

static void retire_thread(void *state) {
  struct thread *thread = state;
  thread->idle_since_ns = collector_now_ns();
  if (thread->depth)
    history_add(&thread->history, thread->store, thread->idle_since_ns, REGION_NO_TASK);
  thread->depth = 0;
  thread->next_idle = NULL;
  collector_lock();
  *(process.idle_count++ ? &process.last_idle->next_idle : &process.first_idle) = thread;
  process.last_idle = thread;
  collector_unlock();
}

/* The child starts afresh on its first task, so one that only calls exec pays next to nothing.
 * Tasks that were open at the fork are the parent's to count. No lock was taken for the fork, so
 * nothing that another thread may have half written is kept. */
static void start_child(void) {
  collector_forget_lock();
  collector_lock();
  link_close();
  if (process.store)
    private_fd_close(&process.store->memory);
  struct region *inherited = process.store ? process.store->region : process.parent_region;
  process = (struct process){.parent_region = inherited};
  spans_forget();
  pthread_setspecific(process_thread_key, NULL);
  collector_unlock();
}

/* The last chance for tasks that ended since a daemon came up. */
__attribute__((destructor)) static void finish(void) {
  if (!collector_try_lock())
    return;
  if (process.store)
    link_check_now(process.store);
  collector_unlock();
}

static void set_up(void) {
  link_configure();
  usable = pthread_key_create(&process_thread_key, retire_thread) == 0 &&
           pthread_atfork(NULL, NULL, start_child) == 0;
}

bool process_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, set_up);
  process_load_count++;
  return usable;
}

static bool open_store(void) {
  uint64_t slow_ns = DEFAULT_SLOW_NS;
  if (process.parent_region) {
    slow_ns = process.parent_region->header.slow_ns;
    munmap(process.parent_region, sizeof *process.parent_region);
    process.parent_region = NULL;
  }
  process.store = store_create(slow_ns);
  if (process.store)
    link_check(process.store);
  return process.store;
}

static struct thread *take_thread(void) {
  struct thread *thread = process.first_idle;
  if (!thread ||
      (process.idle_count < RESTING_MAX && collector_now_ns() - thread->idle_since_ns < REST_NS))
    return collector_allocate(sizeof *thread);
  process.first_idle = thread->next_idle;
  process.idle_count--;
  return thread;
}

struct thread *process_add_thread(void) {
  if (collector_now_ns() < process.retry_ns)
    return NULL;
  collector_lock();
  struct thread *thread = process.store || open_store() ? take_thread() : NULL;
  if (thread) {
    thread->store = process.store;
    history_claim(&thread->history, thread->store);
  } else {
    process.retry_ns = collector_now_ns() + RETRY_MEMORY_NS;
  }
  collector_unlock();
  if (thread && pthread_setspecific(process_thread_key, thread) != 0) {
    retire_thread(thread);
    return NULL;
  }
  return thread;
}
