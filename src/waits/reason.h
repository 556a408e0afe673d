/* What a sleeping thread waits for, judged by the system call that it is in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum wait_reason {
  WAIT_LOCK,
  WAIT_DISK,
  WAIT_NETWORK,
  WAIT_SLEEP,
  WAIT_OTHER,
  WAIT_REASON_COUNT,
};

#define CALL_NONE (-1)    /* in a page fault, or stopped */
#define CALL_UNKNOWN (-2) /* not to be had, or numbered for another ABI */

struct system_call {
  long number;
  uint64_t arguments[6];
};

/* "lock" and so on. */
const char *wait_reason_name(enum wait_reason reason);
/* "[lock]" and so on. */
const char *wait_reason_frame(enum wait_reason reason);

/* False when the call does not tell, and wait_reason_of_state has to. */
bool wait_reason_of_call(const struct system_call *call, enum wait_reason *ret);
/* Whether its first argument is a descriptor of any kind. */
bool call_takes_descriptor(const struct system_call *call);
/* `state` is the letter of /proc/PID/stat. `file` is what the call's descriptor links to, or "". */
enum wait_reason wait_reason_of_state(const struct system_call *call, char state, const char *file);

/* Whether it waits for a lock that another thread holds. Other futex waits may be for a lock too,
 * but look just like those of a thread that waits for work. `sp` is its stack pointer. */
bool call_waits_for_mutex(const struct system_call *call, uint64_t sp);
