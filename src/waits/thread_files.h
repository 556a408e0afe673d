/* What /proc/PID/task/TID says of a thread. An open file stays with its thread, whoever gets the
 * id later. Reading can block while the thread is in the middle of an exec. */
#pragma once

#include "waits/reason.h"

#include <sys/types.h>

struct thread_id {
  pid_t pid, tid;
};

struct schedstat {
  uint64_t run_ns, queued_ns;
  uint64_t slices; /* how often it has been put on a CPU */
};

struct thread_stat {
  char state;
  pid_t parent;
  bool kernel_thread;
  uint64_t start_ticks; /* since boot */
};

/* Where a sleeping thread left user mode. */
struct sleep_site {
  struct system_call call;
  uint64_t sp, pc;
};

/* These return a descriptor or 0, or else a negative errno: -ESRCH for a thread that has gone. */
int thread_file_open(struct thread_id thread, const char *name);
int schedstat_read(int fd, struct schedstat *ret);
int thread_stat_read(int fd, struct thread_stat *ret);
/* From the file "syscall". -EAGAIN for a thread that is running or ready to. */
int sleep_site_read(int fd, struct sleep_site *ret);
/* From the file "wchan". Empty when the kernel does not say. */
void kernel_function_read(int fd, char *ret, size_t size);

/* Whether the kernel would let us read its registers and memory: 0, or the error. */
int thread_check_access(struct thread_id thread);
bool error_is_refusal(int error);

/* The present in the unit of `start_ticks`. */
uint64_t ticks_since_boot(void);
