/* What perf_event_open refuses, and with which errno. */
#include "sim.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_SAMPLE_RATE 100000
#define MAX_STACK_FRAMES 127
#define EVENT_AND_UMASK 0xffff
/* The user, kernel, interrupt and enable bits, which the kernel sets itself. */
#define CONTROL_BITS 0x5b0000

static int check_attribute(const struct perf_event_attr *attr) {
  uint64_t fields = attr->sample_type;
  if (fields & ~machine.known_sample_fields || attr->read_format >= PERF_FORMAT_MAX ||
      (fields & PERF_SAMPLE_WEIGHT_TYPE) == PERF_SAMPLE_WEIGHT_TYPE)
    return -EINVAL;
  if (fields & PERF_SAMPLE_REGS_USER && !attr->sample_regs_user)
    return -EINVAL;
  if (fields & PERF_SAMPLE_STACK_USER &&
      (attr->sample_stack_user >= USHRT_MAX || attr->sample_stack_user % sizeof(uint64_t)))
    return -EINVAL;
  if (attr->freq ? attr->sample_freq > MAX_SAMPLE_RATE : attr->sample_period >> 63)
    return -EINVAL;
  if (fields & PERF_SAMPLE_REGS_INTR && machine.traits[TRAIT_LOCKDOWN])
    return -EPERM;
  if (attr->inherit && fields & PERF_SAMPLE_READ)
    return -EINVAL;
  return fields & PERF_SAMPLE_CALLCHAIN && attr->sample_max_stack > MAX_STACK_FRAMES ? -EOVERFLOW
                                                                                     : 0;
}

static int find_cgroup(struct event *event, int fd) {
  struct statfs filesystem;
  struct stat status;
  char link[64], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (fstatfs(fd, &filesystem) < 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC ||
      fstat(fd, &status) < 0 || !S_ISDIR(status.st_mode) ||
      readlink(link, path, sizeof path - 1) < 0)
    return -EBADF;
  event->cgroup = strdup(path);
  event->cgroup_id = status.st_ino;
  return access(path, F_OK) < 0 ? -ENOENT : 0;
}

static int find_target(struct event *event, pid_t pid, int cpu, unsigned long flags) {
  if (cpu < -1 || cpu >= machine.cpu_count)
    return -EINVAL;
  event->cpu = cpu < 0 ? ANY_CPU : cpu;
  if (flags & PERF_FLAG_PID_CGROUP)
    return pid == -1 || cpu == -1 ? -EINVAL : find_cgroup(event, pid);
  if (pid == -1)
    return cpu == -1 ? -EINVAL : 0;
  event->pid = pid ?: gettid();
  return pid < 0 || (kill(event->pid, 0) < 0 && errno == ESRCH) ? -ESRCH : 0;
}

static int pmu_of_type(uint32_t type) {
  for (int i = 0; i < machine.pmu_count; i++)
    if (machine.pmus[i].type == type)
      return i;
  return -ENOENT;
}

/* A generic event names its PMU in the high half of its config, or else takes its CPU's. */
static int find_generic_code(struct event *event) {
  uint32_t named_type = event->attr.config >> PERF_PMU_TYPE_SHIFT;
  if (!machine.pmu_count || (named_type && machine.pmu_count == 1))
    return -ENOENT;
  int index = named_type ? pmu_of_type(named_type) : machine.cpus[event->cpu].pmu;
  if (index < 0)
    return index;
  const struct pmu *pmu = &machine.pmus[index];
  for (const struct alias *alias = pmu->aliases; alias < pmu->aliases + pmu->alias_count; alias++) {
    if (alias->type == event->attr.type && alias->config == (uint32_t)event->attr.config) {
      event->code = alias->code;
      return index;
    }
  }
  return -ENOENT;
}

static int find_pmu(struct event *event) {
  uint32_t type = event->attr.type;
  if (type == PERF_TYPE_SOFTWARE) {
    event->code = event->attr.config;
    return event->code < PERF_COUNT_SW_MAX ? 0 : -ENOENT;
  }
  event->code = event->attr.config & ~CONTROL_BITS;
  int index = type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE ? find_generic_code(event)
                                                                       : pmu_of_type(type);
  if (index < 0 || (event->cpu != ANY_CPU && machine.cpus[event->cpu].pmu != index))
    return -ENOENT;
  event->pmu = index;
  event->counters = counters_for(&machine.pmus[index], event->code);
  return 0;
}

bool event_is_load_sampler(const struct event *event) {
  return event->pmu != SOFTWARE_PMU && machine.pmus[event->pmu].intel && event->attr.precise_ip &&
         (event->code & EVENT_AND_UMASK) == CODE_LOADS;
}

/* As intel_pmu_hw_config. */
static int check_topdown(const struct event *event, const struct pmu *pmu) {
  uint64_t code = event->code & EVENT_AND_UMASK;
  bool metric = (code & 0xff) == 0 && code >= 0x8000 && (code >> 8) - 0x80 < pmu->metric_count;
  if (!pmu->metric_count || (!metric && code != CODE_SLOTS))
    return 0;
  if (event->attr.config1 || event->attr.config2 || event->code != code)
    return -EINVAL;
  const struct event *leader = event->leader;
  return metric && (event->attr.sample_period || leader->attr.sample_period ||
                    leader->pmu != event->pmu || leader->code != CODE_SLOTS)
             ? -EINVAL
             : 0;
}

static bool follows_auxiliary(const struct event *event) {
  for (const struct event *member = event->leader; member; member = member->next_sibling)
    if ((member->code & EVENT_AND_UMASK) == CODE_LOADS_AUXILIARY)
      return true;
  return false;
}

static int check_precision(struct event *event, const struct pmu *pmu) {
  const struct perf_event_attr *attr = &event->attr;
  if (attr->precise_ip > pmu->max_precise)
    return -EOPNOTSUPP;
  if (attr->precise_ip && !attr->sample_period)
    return -EINVAL;
  /* As x86_pmu_extra_regs. */
  if (machine.traits[TRAIT_NO_EXTRA_REGISTERS] && extra_register_of(event) != REGISTER_NONE)
    return -ENXIO;
  if (!event_is_load_sampler(event))
    return 0;
  if (attr->config1 > UINT16_MAX)
    return -EINVAL;
  if (pmu->needs_auxiliary && attr->sample_type & PERF_SAMPLE_DATA_SRC && !follows_auxiliary(event))
    return -ENODATA;
  /* Level 3 needs counter 0, which is the one that loads cannot use. */
  return attr->precise_ip == 3 && pmu->counter_zero_is_most_precise ? -EINVAL : 0;
}

static int check_group(const struct event *event) {
  const struct event *leader = event->leader;
  if (leader == event)
    return 0;
  if (leader->leader != leader || leader->cpu != event->cpu || leader->pid != event->pid ||
      event->attr.pinned || event->attr.exclusive ||
      leader->attr.use_clockid != event->attr.use_clockid)
    return -EINVAL;
  for (const struct event *member = leader; member; member = member->next_sibling)
    if (member->pmu != event->pmu && member->pmu != SOFTWARE_PMU && event->pmu != SOFTWARE_PMU)
      return -EINVAL;
  return 0;
}

static int check_hardware(struct event *event) {
  const struct pmu *pmu = &machine.pmus[event->pmu];
  if (machine.traits[TRAIT_MEDIATED_GUEST] && !event->attr.exclude_guest)
    return -EOPNOTSUPP;
  int error = check_precision(event, pmu) ?: check_topdown(event, pmu);
  return error ?: group_fits_empty_pmu(event) ? 0 : -EINVAL;
}

int event_admit(struct event *event, pid_t pid, int cpu, unsigned long flags) {
  int error = check_attribute(&event->attr) ?: find_target(event, pid, cpu, flags);
  bool is_uncore = uncore_has_type(event->attr.type);
  error = error ?: is_uncore ? uncore_admit(event) : find_pmu(event);
  /* A seccomp filter or a paranoid level speaks before the kernel looks at the event. */
  int refusal = (int)rule_value(RULE_REFUSAL, event, 0);
  error = refusal ? -refusal : error;
  if (!error && !is_uncore)
    error = check_group(event);
  if (!error && event->pmu != SOFTWARE_PMU)
    error = check_hardware(event);
  if (!error && event->pid < 0 && !machine.cpus[event->cpu].online)
    error = -ENODEV;
  return error;
}
