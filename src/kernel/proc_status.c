#include "kernel/proc_status.h"

#include "base/file.h"
#include "base/util.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define STATUS_BYTES_MAX MIB /* it lists up to 65,536 groups */

/* The line has an id for each namespace, from ours down to the thread's own. */
static void parse_own_id(char *line, struct proc_status *status) {
  *strchrnul(line, '\n') = '\0';
  const char *last = strrchr(line, '\t');
  status->own_id = (uint32_t)strtoul(last, NULL, 10);
  status->is_nested = last != strchr(line, '\t');
}

/* The kernel escapes newlines in the one field that a process writes itself, its name. */
int proc_status_read(pid_t pid, pid_t tid, struct proc_status *ret) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/task/%d/status", pid, tid);
  CLEANUP_FREE char *text = NULL;
  int error = file_read(path, STATUS_BYTES_MAX, &text, NULL);
  if (error < 0)
    return error;

  *ret = (struct proc_status){0};
  const char *parent = strstr(text, "\nPPid:");
  if (!parent || sscanf(parent, " PPid: %d", &ret->parent) != 1)
    return -EINVAL;
  const char *uids = strstr(text, "\nUid:");
  if (!uids || sscanf(uids, " Uid: %u %u %u", &ret->uids[0], &ret->uids[1], &ret->uids[2]) != 3)
    return -EINVAL;
  char *ids = strstr(text, "\nNSpid:\t");
  if (ids)
    parse_own_id(ids + 1, ret);
  return 0;
}
