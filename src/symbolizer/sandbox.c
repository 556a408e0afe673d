#include "symbolizer/sandbox.h"

#include "base/util.h"
#include "symbolizer/protocol.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* A sanitizer maps terabytes, and has reports to write. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

static void drop_descriptors(void) {
  closefrom(SYMBOLIZER_SOCKET_FD + 1);
  CLEANUP_CLOSE int null = open("/dev/null", O_RDWR);
  int last = SANITIZED ? STDOUT_FILENO : STDERR_FILENO;
  for (int fd = STDIN_FILENO; fd <= last; fd++)
    if (dup2(null, fd) < 0)
      close(fd);
}

static int lower_limit(int resource, rlim_t value) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) < 0)
    return negative_errno();
  limit.rlim_max = SMALLER(limit.rlim_max, value);
  limit.rlim_cur = limit.rlim_max;
  return setrlimit(resource, &limit) < 0 ? negative_errno() : 0;
}

/* Each step but the last needs a privilege, and without that privilege it is not needed. */
static int drop_privileges(void) {
  for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++)
    continue;
  if (setgroups(0, NULL) == 0 && setresgid(SANDBOX_ID, SANDBOX_ID, SANDBOX_ID) == 0 &&
      setresuid(SANDBOX_ID, SANDBOX_ID, SANDBOX_ID) < 0 && errno != EPERM && errno != EINVAL)
    return negative_errno();
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
  if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
    return negative_errno();
  return 0;
}

static int allow_calls(scmp_filter_ctx filter) {
  static const int plain[] = {
      /* files and sockets that it already has */
      SCMP_SYS(read), SCMP_SYS(pread64), SCMP_SYS(lseek), SCMP_SYS(fstat), SCMP_SYS(close),
      SCMP_SYS(write), SCMP_SYS(recvmsg), SCMP_SYS(sendmsg), SCMP_SYS(poll), SCMP_SYS(ppoll),
      /* memory and threads */
      SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex),
      SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield), SCMP_SYS(gettid),
      SCMP_SYS(getpid), SCMP_SYS(sched_getaffinity), SCMP_SYS(sysinfo), SCMP_SYS(exit),
      SCMP_SYS(exit_group),
      /* signals and time */
      SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
      SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall), SCMP_SYS(clock_gettime),
      SCMP_SYS(clock_nanosleep), SCMP_SYS(nanosleep)};
  const struct {
    int call;
    struct scmp_arg_cmp condition;
  } narrowed[] = {
      {SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)},
      {SCMP_SYS(mprotect), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)},
      {SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)},
      {SCMP_SYS(newfstatat), SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0)},
      {SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0)},
      {SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0)},
  };
  /* A filter cannot see the flags of clone3. This error makes glibc use clone. */
  int error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
  for (size_t i = 0; error == 0 && i < ARRAY_LENGTH(plain); i++)
    error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, plain[i], 0);
  for (size_t i = 0; error == 0 && i < ARRAY_LENGTH(narrowed); i++)
    error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, narrowed[i].call, 1, narrowed[i].condition);
  return error;
}

/* libseccomp also sets no_new_privs. */
static int filter_system_calls(void) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
  if (!filter)
    return -ENOMEM;
  int error = allow_calls(filter);
  if (error == 0)
    error = seccomp_load(filter);
  seccomp_release(filter);
  return error;
}

int sandbox_enter(size_t max_address_space_bytes) {
  drop_descriptors();
  if (chdir("/") < 0)
    return negative_errno();
  int error = lower_limit(RLIMIT_CORE, 0);
  if (error == 0)
    error = lower_limit(RLIMIT_NOFILE, 1024);
  if (error == 0 && !SANITIZED)
    error = lower_limit(RLIMIT_AS, max_address_space_bytes);
  if (error == 0)
    error = drop_privileges();
  return error < 0 ? error : filter_system_calls();
}
