/* How much each thread of one process has run and queued lately, and so how much its waits count.
 *
 * Most sleeping threads only wait for work, and would drown the rest. A thread that hardly runs is
 * therefore idle. The idle threads of a process count as one thread together, and an idle thread
 * that has not run for ten seconds counts as none. One that is held up by the disk or a mutex
 * counts in full however long it has been. */
#pragma once

#include "waits/thread_files.h"

enum hold {
  HOLD_UNKNOWN, /* it has run since anyone looked */
  HOLD_FREE,
  HOLD_HELD_UP,
};

struct thread_activity {
  pid_t tid;
  enum hold hold;
  struct schedstat totals;
  double wake_rate; /* in a second, averaged over the last few */
  uint64_t ran_ns;  /* the last update that found that it had run; 0 if none has */
};

/* All zero has seen nothing yet. */
struct activity {
  struct thread_activity *threads; /* by tid */
  size_t count, capacity;
  uint64_t cpu_ns; /* of the whole process */
  /* Of the last update. */
  bool ran;
  uint64_t queued_ns, slices;
};

struct activity_update {
  uint64_t now_ns, elapsed_ns;
  bool born_since; /* the process is younger than the last update, so all that it did is news */
  size_t max_threads;
};

void activity_deinit(struct activity *activity);
/* On failure it knows what it did before. */
int activity_update(struct activity *activity, pid_t pid, const struct activity_update *update);

bool thread_is_idle(const struct thread_activity *thread);
/* Whether it is one of the idle threads that count as one together. */
bool thread_shares_a_place(const struct thread_activity *thread, uint64_t now_ns);
