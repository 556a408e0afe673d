/* The threads of the target at one time, each weighed by how much its waits count (activity.h).
 * Looks choose among them by those weights, except that a process's chances grow only with the
 * square root of its own, and a look at it counts for more. A thousand stuck threads then leave
 * enough looks for everybody else. Taking a census can block. */
#pragma once

#include "waits/members.h"

struct census_options {
  struct target target;
  bool with_looks; /* without them, no thread's registers are read */
  size_t max_threads;
};

struct candidate {
  struct member *member;
  pid_t tid;
  double chances_so_far; /* its own and those before it */
  double scale;          /* its weight over its chance */
  /* Less than 1 for an idle thread that counts in full only while it is held up. */
  double discount;
};

/* All zero has not been taken yet. */
struct census {
  struct members members;
  uint64_t taken_ns;
  uint64_t began_ticks, ended_ticks; /* to compare with the times at which threads started */
  uint64_t elapsed_ns;               /* since the one before; 0 for the first */
  size_t thread_count;
  struct candidate *candidates;
  size_t candidate_count, candidate_capacity;
  double chances; /* of all candidates */
  double phase;   /* of the last choice, from 0 to 1 */
};

void census_deinit(struct census *census);
/* Only the listing of processes can fail it, and then it has no candidates. */
int census_take(struct census *census, const struct census_options *options);
/* Lasts until the next census. NULL when there is none. */
const struct candidate *census_choose(struct census *census);
/* How many threads a look at that candidate stands for. */
double census_weigh(const struct census *census, const struct candidate *candidate, bool held_up);
size_t census_bytes(const struct census *census);
