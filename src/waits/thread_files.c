#include "waits/thread_files.h"

#include "base/clock.h"
#include "base/util.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define PF_KTHREAD 0x00200000 /* the kernel's include/linux/sched.h */

static int last_error(void) {
  return errno == ENOENT ? -ESRCH : negative_errno();
}

int thread_file_open(struct thread_id thread, const char *name) {
  char path[80];
  snprintf(path, sizeof path, "/proc/%d/task/%d/%s", thread.pid, thread.tid, name);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  return fd < 0 ? last_error() : fd;
}

/* `fd` may be the error of its opening. Each read from the start makes the text anew. */
static int read_text(int fd, char *ret, size_t size) {
  *ret = '\0';
  if (fd < 0)
    return fd;
  ssize_t count = pread(fd, ret, size - 1, 0);
  if (count < 0)
    return last_error();
  ret[count] = '\0';
  return 0;
}

int schedstat_read(int fd, struct schedstat *ret) {
  char text[96];
  int error = read_text(fd, text, sizeof text);
  if (error < 0)
    return error;
  int fields =
      sscanf(text, "%" SCNu64 " %" SCNu64 " %" SCNu64, &ret->run_ns, &ret->queued_ns, &ret->slices);
  return fields == 3 ? 0 : -EINVAL;
}

int thread_stat_read(int fd, struct thread_stat *ret) {
  char text[768];
  int error = read_text(fd, text, sizeof text);
  if (error < 0)
    return error;
  /* The name before this may hold anything. Fields: proc_pid_stat(5). */
  const char *after_name = strrchr(text, ')');
  unsigned flags;
  if (!after_name ||
      sscanf(after_name,
             ") %c %d %*s %*s %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64,
             &ret->state, &ret->parent, &flags, &ret->start_ticks) != 4)
    return -EINVAL;
  ret->kernel_thread = flags & PF_KTHREAD;
  return 0;
}

/* "running", "-1 SP PC" or "NUMBER ARGUMENT... SP PC": proc_pid_syscall(5). */
int sleep_site_read(int fd, struct sleep_site *ret) {
  char text[256], *at;
  int error = read_text(fd, text, sizeof text);
  if (error < 0)
    return error;
  *ret = (struct sleep_site){.call.number = strtol(text, &at, 10)};
  if (at == text)
    return -EAGAIN;
  for (size_t i = 0; ret->call.number >= 0 && i < ARRAY_LENGTH(ret->call.arguments); i++)
    ret->call.arguments[i] = strtoull(at, &at, 16);
  ret->sp = strtoull(at, &at, 16);
  ret->pc = strtoull(at, &at, 16);
  return 0;
}

void kernel_function_read(int fd, char *ret, size_t size) {
  read_text(fd, ret, size);
  /* "0" is for a thread that is awake, and the compiler's ".isra.0" differs between builds. */
  ret[*ret == '0' ? 0 : strcspn(ret, ".\n")] = '\0';
}

/* The same checks guard "personality" as "syscall", and it holds nothing private. */
int thread_check_access(struct thread_id thread) {
  char text[32];
  CLEANUP_CLOSE int fd = thread_file_open(thread, "personality");
  return read_text(fd, text, sizeof text);
}

bool error_is_refusal(int error) {
  return error == -EACCES || error == -EPERM || error == -ENOSYS;
}

uint64_t ticks_since_boot(void) {
  return clock_read_ns(CLOCK_BOOTTIME) / (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}
