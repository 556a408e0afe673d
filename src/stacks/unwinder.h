/* Follows one sample from its leaf to its outermost caller, and gives the locations on the way. It
 * names nothing and reads no file. Where it needs what a job has yet to bring, it says so. */
#pragma once

#include "stacks/locations.h"
#include "stacks/processes.h"

#define UNKNOWN_NAME "[unknown]"

#define TRAILS_MAX 32
#define TRAIL_FRAMES_MAX 40

/* A thread's last stack. Its next is much the same, so what this one read is fetched ahead, all at
 * once. A trail is only a hint, and may be another thread's. */
struct trail {
  size_t depth;
  uint64_t stack_pointers[TRAIL_FRAMES_MAX];
};

struct unwinder {
  struct processes *processes;
  struct locations *locations;
  bool foreign_architecture;
  struct trail trails[TRAILS_MAX]; /* by thread id */
};

struct unwind_request {
  const struct sample *sample;
  uint64_t time_ns;
  const char *const *innermost;      /* as in struct sample_labels */
  const char *outermost;             /* likewise */
  struct process *process;           /* may be NULL */
  const struct address_space *space; /* the process's at the time */
  void **runtime_memos;              /* one for each kind */
  bool may_wait;                     /* stop at the first thing that is awaited */
};

struct stack {
  uint32_t locations[PROFILE_DEPTH_MAX]; /* the leaf first */
  size_t depth;                          /* 0 if there was no room for one of them */
  bool cut;
  /* A precise sample's address is older than its registers. It is the first location, and the next
   * few may be of functions that it went on to call, or of its own function again. */
  bool leaf_is_older;
  bool has_user_frames;
  bool incomplete;      /* for want of something that is awaited */
  uint64_t awaited_job; /* the job that brings it; 0 if that is not known */
};

void unwind_sample(struct unwinder *unwinder, const struct unwind_request *request,
                   struct stack *ret);
