#include "waits/obstacles.h"

#include "base/file.h"
#include "kernel/perf.h"

#include <linux/capability.h>

/* Documentation/admin-guide/LSM/Yama.rst */
#define YAMA_NO_ATTACH 3

/* A thread that is running has had a time slice, so zeros mean that none are counted. */
bool kernel_lacks_schedstat(void) {
  char line[96];
  int error = file_read_line(line, sizeof line, "/proc/thread-self/schedstat");
  return error == -ENOENT || (error == 0 && strcmp(line, "0 0 0") == 0);
}

static void explain_refusal(struct diagnosis *ret) {
  diagnosis_set(ret, FEATURE_BROKEN,
                "the kernel refuses to show what most of the target's processes wait for; "
                "pressure and the run queue are still measured");
  const char *otherwise = "or set Frequency 0 in <Waits>";
  int64_t yama_scope = 0;
  file_read_integer(&yama_scope, "/proc/sys/kernel/yama/ptrace_scope");
  if (yama_scope >= YAMA_NO_ATTACH)
    diagnosis_set_remedy(ret, "boot with kernel.yama.ptrace_scope at 2 or less, %s", otherwise);
  else if (!has_capability(CAP_SYS_PTRACE) || !has_capability(CAP_DAC_READ_SEARCH))
    diagnosis_set_remedy(ret, "grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, %s", otherwise);
  else
    diagnosis_set_remedy(ret,
                         "allow ptrace in collectd's SELinux or AppArmor policy and "
                         "process_vm_readv in its seccomp filter, %s",
                         otherwise);
}

static void describe_work(double frequency, bool with_stacks, struct diagnosis *ret) {
  bool has_psi = access("/proc/pressure/cpu", F_OK) == 0 || errno != ENOENT;
  const char *totals = has_psi ? "pressure, the run queue" : "the run queue";
  if (frequency > 0)
    diagnosis_set(ret, FEATURE_WORKING,
                  "%s, and %.0f looks a second at sleeping threads, %s stacks", totals, frequency,
                  with_stacks ? "with" : "without");
  else
    diagnosis_set(ret, FEATURE_WORKING, "%s, and no looks at sleeping threads", totals);
  if (!has_psi)
    diagnosis_set_remedy(ret, "for pressure, boot with psi=1");
}

void obstacles_explain(const struct obstacles *obstacles, double frequency, bool with_stacks,
                       struct diagnosis *ret) {
  if (obstacles->unsupported) {
    diagnosis_set(ret, FEATURE_UNSUPPORTED,
                  "this kernel has no schedstat for threads, so only pressure is measured");
    diagnosis_set_remedy(ret, "use a kernel with CONFIG_SCHED_INFO");
  } else if (obstacles->hung) {
    diagnosis_set(ret, FEATURE_BROKEN, "reading the threads of other processes keeps hanging");
    diagnosis_set_remedy(ret, "look for a mount or a swap device that does not answer");
  } else if (obstacles->error) {
    diagnosis_set(ret, FEATURE_BROKEN, "cannot follow the target's threads: %s",
                  strerror(-obstacles->error));
  } else if (access_is_mostly_refused(obstacles->access)) {
    explain_refusal(ret);
  } else {
    describe_work(frequency, with_stacks, ret);
  }
}
