#include "dso/credentials.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/thread.h"
#include "symbolizer/sandbox.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

const struct credentials credentials_anyone = {.uid = SANDBOX_ID, .gid = SANDBOX_ID};

/* Returns how many numbers of the line headed by `label` fitted. */
static uint32_t read_numbers(const char *status, const char *label, uint32_t *ret, uint32_t max) {
  const char *at = strstr(status, label);
  if (!at)
    return 0;
  at += strlen(label);
  uint32_t count = 0;
  for (; count < max; count++) {
    char *end;
    at += strspn(at, " \t");
    if (*at < '0' || *at > '9')
      break;
    ret[count] = (uint32_t)strtoul(at, &end, 10);
    at = end;
  }
  return count;
}

int credentials_read(uint32_t pid, struct credentials *ret) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/status", pid);
  CLEANUP_FREE char *status = NULL;
  int error = file_read(path, MIB, &status, NULL);
  if (error < 0)
    return error;
  *ret = (struct credentials){0};
  uint32_t uids[2];
  if (read_numbers(status, "\nUid:", uids, 2) < 2 || !read_numbers(status, "\nGid:", &ret->gid, 1))
    return -EBADMSG;
  ret->uid = uids[0];
  ret->effective_uid = uids[1];
  ret->group_count = read_numbers(status, "\nGroups:", ret->groups, CREDENTIALS_GROUPS_MAX);
  ret->keep_ours = ret->uid == 0;
  uint32_t pids[33];
  uint32_t levels = read_numbers(status, "\nNStgid:", pids, ARRAY_LENGTH(pids));
  ret->inner_pid = levels ? pids[levels - 1] : pid;
  return 0;
}

/* The folder belongs to the effective user, whatever the files in it do. */
bool credentials_have_changed(uint32_t pid, const struct credentials *user) {
  char path[32];
  struct stat status;
  snprintf(path, sizeof path, "/proc/%u", pid);
  return stat(path, &status) == 0 && status.st_uid != user->effective_uid;
}

uint64_t credentials_key(const struct credentials *user) {
  if (user == &credentials_anyone)
    return CREDENTIALS_KEY_ANYONE;
  if (user->keep_ours)
    return CREDENTIALS_KEY_OURS;
  return hash_bytes(user, offsetof(struct credentials, inner_pid));
}

struct run {
  const struct credentials *user;
  credentials_task *task;
  void *context;
  int result;
};

/* The system calls change this thread alone; glibc's setgroups would change every thread. */
static bool become(const struct credentials *user) {
  if (syscall(SYS_setgroups, user->group_count, user->groups) < 0)
    return user->uid == geteuid();
  setfsgid(user->gid);
  setfsuid(user->uid);
  /* Neither reports a failure, but each returns the id in force. */
  return (uint32_t)setfsgid((gid_t)-1) == user->gid && (uint32_t)setfsuid((uid_t)-1) == user->uid;
}

static void *run_task(void *argument) {
  struct run *run = argument;
  bool as_user = become(run->user);
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
  if (syscall(SYS_capset, &header, none) < 0)
    run->result = negative_errno();
  else
    run->result = run->task(as_user, run->context);
  return NULL;
}

static bool was_dumpable;

static void note_dumpable(void) {
  was_dumpable = prctl(PR_GET_DUMPABLE) == 1;
}

int credentials_run_as(const struct credentials *user, credentials_task *task, void *context) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (user->keep_ours)
    return task(true, context);
  pthread_once(&once, note_dumpable);
  struct run run = {.user = user, .task = task, .context = context};
  pthread_t thread;
  int error = thread_start("cpustall-open", run_task, &run, &thread);
  if (error < 0)
    return error;
  pthread_join(thread, NULL);
  /* When any thread changes its user, the kernel turns core dumps off for the whole process. */
  if (was_dumpable)
    prctl(PR_SET_DUMPABLE, 1);
  return run.result;
}
