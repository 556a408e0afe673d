#include "waits/reason.h"

#include "base/util.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>

/* Newer than some of the headers that we build with. The same on every architecture. */
#define CALL_EPOLL_PWAIT2 441
#define CALL_FUTEX_WAITV 449
#define CALL_FUTEX_WAIT 455
#define OPERATION_LOCK_PI2 13

/* "Locked, with waiters" in the mutexes of glibc and of Go's runtime: the third mutex in
 * Drepper's "Futexes Are Tricky". */
#define MUTEX_CONTENDED 2
/* The same in musl's pthread_mutex_timedlock.c. */
#define MUSL_MUTEX_CONTENDED (UINT32_C(0x80000000) | EBUSY)
/* musl's condition variables wait for MUTEX_CONTENDED too, but in the waiter's own frame. */
#define OWN_FRAME_BYTES 512

static const struct {
  const char *name, *frame;
} reasons[WAIT_REASON_COUNT] = {
    [WAIT_LOCK] = {"lock", "[lock]"},          [WAIT_DISK] = {"disk", "[disk]"},
    [WAIT_NETWORK] = {"network", "[network]"}, [WAIT_SLEEP] = {"sleep", "[sleep]"},
    [WAIT_OTHER] = {"other", "[other]"},
};

const char *wait_reason_name(enum wait_reason reason) {
  return reasons[reason].name;
}

const char *wait_reason_frame(enum wait_reason reason) {
  return reasons[reason].frame;
}

/* With nothing to watch, select and poll are a way to sleep. */
static enum wait_reason reason_of_polling(uint64_t descriptor_count) {
  return (uint32_t)descriptor_count ? WAIT_NETWORK : WAIT_SLEEP;
}

static bool locks_file(const struct system_call *call) {
  int command = (int)call->arguments[1];
  return call->number == SYS_flock ||
         (call->number == SYS_fcntl && (command == F_SETLKW || command == F_OFD_SETLKW));
}

bool wait_reason_of_call(const struct system_call *call, enum wait_reason *ret) {
  switch (call->number) {
  case SYS_futex:
  case CALL_FUTEX_WAITV:
  case CALL_FUTEX_WAIT:
  case SYS_semop:
  case SYS_semtimedop:
    *ret = WAIT_LOCK;
    return true;
  case SYS_fsync:
  case SYS_fdatasync:
  case SYS_sync:
  case SYS_syncfs:
  case SYS_sync_file_range:
  case SYS_msync:
    *ret = WAIT_DISK;
    return true;
#ifdef SYS_epoll_wait
  case SYS_epoll_wait:
#endif
  case SYS_epoll_pwait:
  case CALL_EPOLL_PWAIT2:
  case SYS_accept:
  case SYS_accept4:
  case SYS_connect:
  case SYS_recvfrom:
  case SYS_recvmsg:
  case SYS_recvmmsg:
  case SYS_sendto:
  case SYS_sendmsg:
  case SYS_sendmmsg:
    *ret = WAIT_NETWORK;
    return true;
#ifdef SYS_select
  case SYS_select:
#endif
  case SYS_pselect6:
    *ret = reason_of_polling(call->arguments[0]);
    return true;
#ifdef SYS_poll
  case SYS_poll:
#endif
  case SYS_ppoll:
    *ret = reason_of_polling(call->arguments[1]);
    return true;
  case SYS_nanosleep:
  case SYS_clock_nanosleep:
    *ret = WAIT_SLEEP;
    return true;
    /* These wait uninterruptibly for a child, and not for a disk. */
#ifdef SYS_vfork
  case SYS_vfork:
#endif
  case SYS_clone:
  case SYS_clone3:
    *ret = WAIT_OTHER;
    return true;
  default:
    *ret = WAIT_LOCK;
    return locks_file(call);
  }
}

bool call_takes_descriptor(const struct system_call *call) {
  static const long numbers[] = {SYS_read,    SYS_write,    SYS_readv,    SYS_writev,
                                 SYS_pread64, SYS_pwrite64, SYS_preadv,   SYS_pwritev,
                                 SYS_preadv2, SYS_pwritev2, SYS_sendfile, SYS_splice};
  for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
    if (call->number == numbers[i])
      return true;
  return false;
}

static bool changes_mappings(const struct system_call *call) {
  return call->number == SYS_mmap || call->number == SYS_munmap || call->number == SYS_mprotect ||
         call->number == SYS_mremap || call->number == SYS_brk;
}

enum wait_reason wait_reason_of_state(const struct system_call *call, char state,
                                      const char *file) {
  if (state == 'D')
    return changes_mappings(call) ? WAIT_LOCK : WAIT_DISK;
  if (starts_with(file, "socket:"))
    return WAIT_NETWORK;
  if (strcmp(file, "anon_inode:[timerfd]") == 0)
    return WAIT_SLEEP;
  /* It has just been woken, as is likely after a fast disk's answer. */
  bool on_disk = *file == '/' && !starts_with(file, "/dev/");
  if (state == 'R' && (on_disk || call->number == CALL_NONE))
    return WAIT_DISK;
  return WAIT_OTHER;
}

bool call_waits_for_mutex(const struct system_call *call, uint64_t sp) {
  if (call->number != SYS_futex)
    return locks_file(call);
  int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
  if (operation == FUTEX_LOCK_PI || operation == OPERATION_LOCK_PI2)
    return true;
  /* FUTEX_WAIT_BITSET is also for condition variables, whose counters pass through any value. */
  if (operation != FUTEX_WAIT || call->arguments[0] - sp < OWN_FRAME_BYTES)
    return false;
  uint32_t value = (uint32_t)call->arguments[2];
  return value == MUTEX_CONTENDED || value == MUSL_MUTEX_CONTENDED;
}
