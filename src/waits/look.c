#include "waits/look.h"

#include "base/descriptor.h"
#include "base/util.h"
#include "runtimes/python/sleepers.h"

#include <stdio.h>
#include <sys/uio.h>

static int open_to_keep(struct thread_id thread, const char *name) {
  int fd = thread_file_open(thread, name);
  return fd < 0 ? fd : descriptor_move_high(fd);
}

void viewpoint_open(struct thread_id thread, bool traceable, struct viewpoint *ret) {
  *ret = (struct viewpoint){
      .thread = thread,
      .schedstat = open_to_keep(thread, "schedstat"),
      .syscall = traceable ? open_to_keep(thread, "syscall") : -EPERM,
      .stat = open_to_keep(thread, "stat"),
      .wchan = traceable ? open_to_keep(thread, "wchan") : -EPERM,
  };
}

void viewpoint_close(struct viewpoint *viewpoint) {
  cleanup_close(&viewpoint->schedstat);
  cleanup_close(&viewpoint->syscall);
  cleanup_close(&viewpoint->stat);
  cleanup_close(&viewpoint->wchan);
}

bool viewpoint_existed_at(const struct viewpoint *viewpoint, uint64_t ticks) {
  struct thread_stat stat;
  return thread_stat_read(viewpoint->stat, &stat) == 0 && stat.start_ticks <= ticks;
}

/* Reading the link does not touch the file, so a hung mount cannot hold it up. */
static void name_descriptor(struct thread_id thread, const struct system_call *call, char *ret,
                            size_t size) {
  char path[80];
  snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", thread.pid, thread.tid,
           (int)call->arguments[0]);
  ssize_t length = call_takes_descriptor(call) ? readlink(path, ret, size - 1) : 0;
  ret[LARGER(length, 0)] = '\0';
}

/* `stat_fd` is negative when it is not open. */
static int judge_by_state(struct thread_id thread, int stat_fd, const struct system_call *call,
                          struct look *look) {
  CLEANUP_CLOSE int opened = stat_fd < 0 ? thread_file_open(thread, "stat") : -1;
  struct thread_stat stat;
  int error = thread_stat_read(stat_fd < 0 ? opened : stat_fd, &stat);
  if (error < 0)
    return error;
  if (stat.state == 'Z' || stat.state == 'X')
    return -ESRCH;
  if (stat.state == 'R' && look->refusal)
    return -EAGAIN;
  char file[32];
  name_descriptor(thread, call, file, sizeof file);
  look->reason = wait_reason_of_state(call, stat.state, file);
  return 0;
}

static int find_reason(struct thread_id thread, int syscall_fd, int stat_fd, struct look *ret) {
  struct sleep_site site = {0};
  int error = sleep_site_read(syscall_fd, &site);
  if (error < 0 && !error_is_refusal(error))
    return error;
  *ret = (struct look){.refusal = error};
  /* Nothing lies above 4 GiB in a 32-bit program, whose calls have other numbers. */
  if (site.sp <= UINT32_MAX && site.pc <= UINT32_MAX)
    site = (struct sleep_site){.call.number = CALL_UNKNOWN};
  ret->sp = site.sp;
  ret->pc = site.pc;
  ret->mutex = call_waits_for_mutex(&site.call, site.sp);
  if (wait_reason_of_call(&site.call, &ret->reason))
    return 0;
  return judge_by_state(thread, stat_fd, &site.call, ret);
}

/* Unlike /proc/PID/mem, this call stops at a guard page and never reads a mapped device, either of
 * which may follow a thread's stack. */
static void copy_stack(pid_t tid, uint8_t *stack, size_t size, struct look *look) {
  struct iovec here = {stack, size}, there = {(void *)(uintptr_t)look->sp, size};
  ssize_t copied = process_vm_readv(tid, &here, 1, &there, 1, 0);
  if (copied < 0 && error_is_refusal(-errno))
    look->refusal = -errno;
  look->stack_size = (size_t)LARGER(copied, 0) / 8 * 8;
}

static bool has_held_still(const struct viewpoint *viewpoint, const struct schedstat *before) {
  struct schedstat now;
  return schedstat_read(viewpoint->schedstat, &now) == 0 && now.slices == before->slices;
}

int look_take(const struct viewpoint *viewpoint, uint8_t *stack, size_t stack_size,
              struct look *ret) {
  struct schedstat before;
  int error = schedstat_read(viewpoint->schedstat, &before);
  if (error == 0)
    error = find_reason(viewpoint->thread, viewpoint->syscall, viewpoint->stat, ret);
  if (error < 0 || !stack_size || !ret->sp)
    return error;
  ret->slices = before.slices;
  ret->run_ns = before.run_ns;
  copy_stack(viewpoint->thread.tid, stack, stack_size, ret);
  ret->torn = !has_held_still(viewpoint, &before);
  if (ret->torn) {
    ret->stack_size = 0;
    return 0;
  }
  /* Apart from the stack, so that the time that this takes tears no more looks. */
  kernel_function_read(viewpoint->wchan, ret->kernel_function, sizeof ret->kernel_function);
  if (!has_held_still(viewpoint, &before))
    ret->kernel_function[0] = '\0';
  ret->python_chain =
      sleepers_read_chain((uint32_t)viewpoint->thread.pid, (uint32_t)viewpoint->thread.tid);
  if (ret->python_chain && !has_held_still(viewpoint, &before)) {
    free(ret->python_chain);
    ret->python_chain = NULL;
  }
  return 0;
}

int look_briefly(struct thread_id thread, bool traceable, struct look *ret) {
  CLEANUP_CLOSE int fd = traceable ? thread_file_open(thread, "syscall") : -EPERM;
  return find_reason(thread, fd, -1, ret);
}

bool look_is_held_up(const struct look *look) {
  return look->mutex || look->reason == WAIT_DISK;
}
