/* One look at one thread: whether it sleeps, why, and where. The thread is not stopped. Its count
 * of time slices is read before and after, and a stack copied while that changed is thrown away.
 * Any of these calls can block. */
#pragma once

#include "waits/thread_files.h"

/* Opened ahead, so that the look comes at the moment chosen for it and is over quickly. Each
 * descriptor may be a negative errno. */
struct viewpoint {
  struct thread_id thread;
  int schedstat, syscall, stat, wchan;
};

#define VIEWPOINT_CLOSED                                                                           \
  { .schedstat = -1, .syscall = -1, .stat = -1, .wchan = -1 }

struct look {
  enum wait_reason reason;
  bool mutex;
  int refusal;     /* the error that hid its call or its stack; otherwise 0 */
  uint64_t sp, pc; /* 0 when unknown */
  uint64_t slices; /* that it had been given: the same for as long as this sleep lasts */
  uint64_t run_ns; /* likewise */
  bool torn;       /* it woke before its stack was copied */
  size_t stack_size;
  char kernel_function[64];   /* may be empty */
  struct chain *python_chain; /* NULL, or the caller's to free */
};

/* Without `traceable`, a look sees no more than `ps` does. */
void viewpoint_open(struct thread_id thread, bool traceable, struct viewpoint *ret);
void viewpoint_close(struct viewpoint *viewpoint);
/* False for a thread that has gone, or that started after then and so is another with its id. */
bool viewpoint_existed_at(const struct viewpoint *viewpoint, uint64_t ticks);

/* Copies up to `stack_size` bytes, which may be 0. -EAGAIN for a thread that is not asleep. */
int look_take(const struct viewpoint *viewpoint, uint8_t *stack, size_t stack_size,
              struct look *ret);
/* A look for the reason alone, which opens no more than it needs. */
int look_briefly(struct thread_id thread, bool traceable, struct look *ret);
/* Whether the wait is surely not one for work. */
bool look_is_held_up(const struct look *look);
