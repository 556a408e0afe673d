/* Who a thread is, by /proc/PID/task/TID/status. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_status {
  pid_t parent;
  uid_t uids[3];   /* real, effective and saved */
  uint32_t own_id; /* in its own pid namespace; 0 on a kernel that has none */
  bool is_nested;  /* that namespace is below ours */
};

/* Returns 0 or a negative errno. */
int proc_status_read(pid_t pid, pid_t tid, struct proc_status *ret);
