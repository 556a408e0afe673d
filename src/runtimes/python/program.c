#include "runtimes/python/program.h"

#include "base/descriptor.h"
#include "kernel/cpus.h"
#include "kernel/perf.h"
#include "kernel/target.h"

#include <linux/bpf.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#ifdef HAVE_BPF
#include "runtimes/python/chains-skeleton.inc"
#endif

/* The kernel's own dev_t, which the helper compares with, is not the one that stat() returns. */
#define KERNEL_MINOR_BITS 20

int pid_namespace_of(const char *process, struct pid_namespace *ret) {
  char path[64];
  struct stat status;
  snprintf(path, sizeof path, "/proc/%s/ns/pid", process);
  if (stat(path, &status) < 0)
    return negative_errno();
  ret->device = (uint64_t)major(status.st_dev) << KERNEL_MINOR_BITS | minor(status.st_dev);
  ret->inode = status.st_ino;
  return 0;
}

bool pid_namespace_is_host(const struct pid_namespace *pids) {
  return pids->inode == HOST_PID_NAMESPACE_INODE;
}

/* Deletes the key when `value` is NULL. */
static int set_element(int map, uint32_t key, const void *value) {
  union bpf_attr attr;
  memset(&attr, 0, sizeof attr);
  attr.map_fd = (uint32_t)map;
  attr.key = (uintptr_t)&key;
  attr.value = (uintptr_t)value;
  int command = value ? BPF_MAP_UPDATE_ELEM : BPF_MAP_DELETE_ELEM;
  return syscall(SYS_bpf, command, &attr, sizeof attr) < 0 ? negative_errno() : 0;
}

int program_enrol(const struct program *program, uint32_t pid, const struct enrolment *enrolment) {
  return set_element(program->processes, pid, enrolment);
}

void program_dismiss(const struct program *program, uint32_t pid) {
  set_element(program->processes, pid, NULL);
}

int program_set_ring(const struct program *program, int cpu, int event_fd) {
  return set_element(program->rings, (uint32_t)cpu, event_fd < 0 ? NULL : &event_fd);
}

void program_unload(struct program *program) {
  cleanup_close(&program->fd);
  cleanup_close(&program->processes);
  cleanup_close(&program->rings);
}

#ifdef HAVE_BPF

static int take_descriptor(int *from, int *ret) {
  *ret = descriptor_move_high(take_fd(from));
  return SMALLER(*ret, 0);
}

static int load_skeleton(struct chains *skeleton, struct program *ret) {
  struct pid_namespace ours = {0};
  int error = pid_namespace_of("self", &ours);
  skeleton->maps.rings.max_entries = CPUS_MAX;
  if (error == 0)
    error = chains__load(skeleton);
  if (error == 0 && !pid_namespace_is_host(&ours))
    error = set_element(skeleton->maps.own_pids.map_fd, 0, &ours);
  if (error == 0)
    error = take_descriptor(&skeleton->progs.cpustall_python.prog_fd, &ret->fd);
  if (error == 0)
    error = take_descriptor(&skeleton->maps.processes.map_fd, &ret->processes);
  if (error == 0)
    error = take_descriptor(&skeleton->maps.rings.map_fd, &ret->rings);
  return error;
}

static bool may_load(void) {
  return has_capability(CAP_SYS_ADMIN) || (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

static void explain(int error, struct diagnosis *why) {
  if (!may_load()) {
    diagnosis_set(why, FEATURE_BROKEN,
                  "no right to load the BPF program that copies Python frames");
    diagnosis_set_remedy(why, "run as root, or grant CAP_BPF and CAP_PERFMON");
    return;
  }
  bool too_old = error == -ENOSYS || error == -EINVAL;
  diagnosis_set(why, too_old ? FEATURE_UNSUPPORTED : FEATURE_BROKEN,
                "cannot load the BPF program that copies Python frames: %s", strerror(-error));
  if (too_old)
    diagnosis_set_remedy(why, "use Linux 5.14 or later, with BPF and without kernel lockdown");
  else if (error == -EPERM || error == -EACCES)
    diagnosis_set_remedy(why, "allow the bpf system call in the seccomp filter or security policy");
}

int program_load(struct program *ret, struct diagnosis *why) {
  *ret = PROGRAM_UNLOADED;
  struct chains *skeleton = chains__open();
  int error = skeleton ? load_skeleton(skeleton, ret) : -ENOMEM;
  chains__destroy(skeleton);
  if (error < 0) {
    program_unload(ret);
    explain(error, why);
    return error;
  }
  diagnosis_set(why, FEATURE_WORKING, "frames of CPython 3.11 to 3.14, copied by BPF");
  return 0;
}

#else

int program_load(struct program *ret, struct diagnosis *why) {
  *ret = PROGRAM_UNLOADED;
  diagnosis_set(why, FEATURE_UNSUPPORTED,
                "built without the BPF program that copies Python frames");
  diagnosis_set_remedy(why, "install clang, bpftool and libbpf's headers, and configure again");
  return -ENOTSUP;
}

#endif
