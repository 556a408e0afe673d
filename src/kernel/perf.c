#include "kernel/perf.h"

#include "base/descriptor.h"
#include "base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>

/* Room for the rest of collectd, on top of what we need. */
#define DESCRIPTORS_FOR_OTHERS 2048

struct perf_event_attr perf_attr_for(const struct event_code *code) {
  return (struct perf_event_attr){
      .size = sizeof(struct perf_event_attr),
      .type = code->type,
      .config = code->config,
      .config1 = code->config1,
      .config2 = code->config2,
      .exclude_user = code->exclude_user,
      .exclude_kernel = code->exclude_kernel,
      .exclude_guest = code->exclude_guest,
  };
}

static int open_once(struct perf_event_attr *attr, const struct event_site *site, int leader_fd) {
  unsigned long flags = PERF_FLAG_FD_CLOEXEC;
  if (site->kind == TARGET_CGROUP)
    flags |= PERF_FLAG_PID_CGROUP;
  int pid = site->kind == TARGET_HOST ? -1 : site->handle;
  return descriptor_move_high(
      (int)syscall(SYS_perf_event_open, attr, pid, site->cpu, leader_fd, flags));
}

/* The kernel says ENOENT both for an event that it lacks and for a cgroup that it cannot count. */
static bool lacks_controller(const struct event_site *site) {
  struct perf_event_attr dummy = perf_attr_for(
      &(struct event_code){.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY});
  CLEANUP_CLOSE int fd = open_once(&dummy, site, -1);
  return fd == -ENOENT;
}

/* Narrows `attr` to an event that may be allowed after `error`. False when there is none. */
static bool narrow(struct perf_event_attr *attr, const struct event_site *site, int error) {
  /* While KVM lends the PMU to a guest, the host may count only its own time. */
  if (error == -EOPNOTSUPP && attr->type != PERF_TYPE_SOFTWARE && !attr->exclude_guest) {
    attr->exclude_guest = 1;
    return true;
  }
  /* Only a thread's events are allowed at a level that forbids kernel mode. */
  if (error == -EACCES && site->kind == TARGET_PID && !attr->exclude_kernel &&
      !attr->exclude_user) {
    attr->exclude_kernel = 1;
    attr->exclude_hv = 1;
    attr->exclude_callchain_kernel = 1;
    return true;
  }
  return false;
}

int perf_open(struct perf_event_attr *attr, const struct event_site *site, int leader_fd) {
  attr->inherit = site->kind == TARGET_PID;
  struct perf_event_attr tried = *attr;
  int fd = open_once(&tried, site, leader_fd);
  if (fd == -ENOENT && site->kind == TARGET_CGROUP && lacks_controller(site))
    return -PERF_NO_CONTROLLER;
  while (narrow(&tried, site, fd))
    fd = open_once(&tried, site, leader_fd);
  if (fd >= 0)
    *attr = tried;
  return fd;
}

bool has_capability(unsigned capability) {
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {0};
  return syscall(SYS_capget, &header, data) == 0 &&
         (data[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

static const char *describe_capabilities(bool admin, bool perfmon) {
  if (admin)
    return "CAP_SYS_ADMIN";
  return perfmon ? "CAP_PERFMON but no CAP_SYS_ADMIN" : "neither CAP_PERFMON nor CAP_SYS_ADMIN";
}

/* Names no event, so that all the features that it stops share one line of the log. */
static void explain_refusal(int error, enum target_kind kind, struct diagnosis *ret) {
  int64_t level;
  if (file_read_integer(&level, "/proc/sys/kernel/perf_event_paranoid") < 0) {
    diagnosis_set(ret, FEATURE_BROKEN, "perf_event_open: %s", strerror(-error));
    diagnosis_set_remedy(ret, "run collectd as root or with CAP_PERFMON");
    return;
  }
  bool admin = has_capability(CAP_SYS_ADMIN);
  bool perfmon = admin || has_capability(CAP_PERFMON);
  int highest_allowed = kind == TARGET_PID ? 2 : 0;
  diagnosis_set(ret, FEATURE_BROKEN,
                "perf_event_open: %s with kernel.perf_event_paranoid = %" PRId64 " and %s",
                strerror(-error), level, describe_capabilities(admin, perfmon));
  /* Levels above 2 are a Debian and Ubuntu patch, which looks at CAP_SYS_ADMIN alone. */
  if (level > 2 && !admin)
    diagnosis_set_remedy(ret, "grant CAP_SYS_ADMIN, or run `sysctl kernel.perf_event_paranoid=%d`",
                         perfmon ? 2 : highest_allowed);
  else if (level > highest_allowed && !perfmon)
    diagnosis_set_remedy(ret, "grant CAP_PERFMON, or run `sysctl kernel.perf_event_paranoid=%d`",
                         highest_allowed);
  else if (kind == TARGET_PID && !perfmon && error == -EACCES)
    diagnosis_set_remedy(ret, "grant CAP_PERFMON, or run as the user who owns the process");
  else
    diagnosis_set_remedy(ret, "that level permits it, so allow perf_event_open in the seccomp "
                              "filter, container profile or security module that refuses it");
}

void perf_advise_descriptors(size_t needed, struct diagnosis *diagnosis) {
  diagnosis->descriptors_needed = needed;
  if (needed == DESCRIPTORS_BEYOND_REACH) {
    diagnosis_set_remedy(diagnosis, "use Target \"cgroup\", which needs no event for each thread");
    return;
  }
  diagnosis_set_remedy(diagnosis,
                       "set LimitNOFILE=%zu in collectd's unit, or measure fewer Cpus or cgroups",
                       descriptors_limit() + needed + DESCRIPTORS_FOR_OTHERS);
}

void perf_explain(int error, const char *event, enum target_kind kind, size_t descriptors_needed,
                  struct diagnosis *ret) {
  switch (-error) {
  case EACCES:
  case EPERM:
    explain_refusal(error, kind, ret);
    break;
  case EMFILE:
    diagnosis_set(ret, FEATURE_BROKEN,
                  "%s: needs %zu descriptors, and the limit of %zu leaves too few", event,
                  descriptors_needed, descriptors_limit());
    perf_advise_descriptors(descriptors_needed, ret);
    break;
  case ENOENT:
  case EOPNOTSUPP:
    diagnosis_set(ret, FEATURE_UNSUPPORTED, "%s: this machine's PMU does not offer it", event);
    break;
  case ENXIO: /* x86_pmu_extra_regs(): KVM has no load latency, frontend or offcore register */
    diagnosis_set(ret, FEATURE_UNSUPPORTED,
                  "%s: it needs a register that this machine's PMU lacks, as a guest's does",
                  event);
    break;
  case PERF_NO_CONTROLLER:
    diagnosis_set(ret, FEATURE_BROKEN,
                  "the perf_event controller is not on the cgroup v2 hierarchy");
    diagnosis_set_remedy(ret,
                         "boot with systemd.unified_cgroup_hierarchy=1 or cgroup_no_v1=perf_event");
    break;
  case ENOSYS:
    diagnosis_set(ret, FEATURE_BROKEN, "perf_event_open is not available");
    diagnosis_set_remedy(ret,
                         "use a kernel with CONFIG_PERF_EVENTS, outside any sandbox that hides it");
    break;
  case EBUSY:
    diagnosis_set(ret, FEATURE_BROKEN, "%s: another program holds the PMU exclusively", event);
    diagnosis_set_remedy(ret, "stop that program; the event is tried again each interval");
    break;
  default:
    diagnosis_set(ret, FEATURE_BROKEN, "%s: the kernel refused it: %s", event, strerror(-error));
  }
}
