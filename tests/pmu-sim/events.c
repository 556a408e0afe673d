/* The life of an event: its descriptors, its place in a group, ioctl and hotplug. */
#include "sim.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define DESCRIPTORS_MAX (1 << 20)
/* Far from the ids that the real kernel gives out. */
#define FIRST_ID (UINT64_C(1) << 48)

static struct event *by_descriptor[DESCRIPTORS_MAX];

/* Needs no lock to learn that a descriptor is not ours. */
struct event *event_of(int fd) {
  return fd >= 0 && fd < DESCRIPTORS_MAX ? __atomic_load_n(&by_descriptor[fd], __ATOMIC_RELAXED)
                                         : NULL;
}

void event_add_descriptor(struct event *event, int fd) {
  if (fd >= DESCRIPTORS_MAX || event->fd_count == COPIES_MAX)
    give_up("too many descriptors");
  event->fds[event->fd_count++] = fd;
  by_descriptor[fd] = event;
}

void event_drop_descriptor(struct event *event, int fd) {
  by_descriptor[fd] = NULL;
  for (int i = 0; i < event->fd_count; i++)
    if (event->fds[i] == fd)
      event->fds[i] = event->fds[--event->fd_count];
  event_release_if_unused(event);
}

static int real_ioctl(const struct event *event, unsigned long request, unsigned long argument) {
  int fd = event->fd_count ? event->fds[0] : -1;
  return (int)real_syscall(SYS_ioctl, fd, (long)request, (long)argument, 0, 0, 0);
}

static struct event **groups_of(const struct event *event) {
  return event->box ? uncore_groups(event) : &machine.cpus[event->cpu].groups;
}

static void join_group(struct event *event) {
  struct event **link = &event->leader->next_sibling;
  if (event->leader == event) {
    event->updated_ns = now_ns();
    event->next_group = *groups_of(event);
    *groups_of(event) = event;
    return;
  }
  for (int members = 1; *link; link = &(*link)->next_sibling)
    if (++members == MEMBERS_MAX)
      give_up("too many events in a group");
  *link = event;
}

static void break_up_group(struct event *leader) {
  for (struct event *member; (member = leader->next_sibling);) {
    leader->next_sibling = member->next_sibling;
    member->next_sibling = NULL;
    member->leader = member;
    join_group(member);
  }
}

static void leave_group(struct event *event) {
  bool leads = event->leader == event;
  if (leads)
    break_up_group(event);
  struct event **link = leads ? groups_of(event) : &event->leader->next_sibling;
  while (*link != event)
    link = leads ? &(*link)->next_group : &(*link)->next_sibling;
  *link = leads ? event->next_group : event->next_sibling;
}

/* A mapping keeps its event alive, as a descriptor does. */
void event_release_if_unused(struct event *event) {
  if (event->fd_count || (event->ring && event->ring->owner == event))
    return;
  journal_add("close", event, 0);
  event_unsettle(event);
  ring_detach(event);
  leave_group(event);
  free(event->cgroup);
  free(event);
}

static bool is_bpf_output(const struct event *event) {
  return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_BPF_OUTPUT;
}

/* Nothing that watches the whole host ever reaches the real kernel. BPF output watches nothing. */
static enum event_kind kind_for(const struct event *event) {
  if (event->box)
    return EVENT_SIMULATED;
  bool can_be_real = (event->pid >= 0 || event->cgroup || is_bpf_output(event)) &&
                     (event->cpu == ANY_CPU || machine.cpus[event->cpu].real);
  if (event->leader != event && event->leader->kind == EVENT_REAL) {
    if (event->pmu != SOFTWARE_PMU)
      give_up("a real software event cannot lead simulated hardware events");
    return EVENT_REAL;
  }
  if (event->pmu == SOFTWARE_PMU)
    return can_be_real && event->leader == event ? EVENT_REAL : EVENT_SIMULATED;
  if (!can_be_real || !event->attr.sample_period || event->code == CODE_LOADS_AUXILIARY)
    return EVENT_SIMULATED;
  return !event_is_load_sampler(event) || machine.stream_has_real_stacks ? EVENT_CLOCK_BACKED
                                                                         : EVENT_SIMULATED;
}

static int open_descriptor(struct event *event, pid_t pid, int leader_fd, unsigned long flags) {
  static uint64_t next_id = FIRST_ID;
  if (event->kind == EVENT_SIMULATED) {
    event->id = next_id++;
    int fd = eventfd(0, EFD_NONBLOCK | (flags & PERF_FLAG_FD_CLOEXEC ? EFD_CLOEXEC : 0));
    return fd < 0 ? -errno : fd;
  }
  int fd =
      event->kind == EVENT_CLOCK_BACKED
          ? backing_open(event, pid, flags)
          : (int)real_syscall(SYS_perf_event_open, (long)&event->attr, pid,
                              event->cpu == ANY_CPU ? -1 : event->cpu, leader_fd, (long)flags, 0);
  real_syscall(SYS_ioctl, fd, PERF_EVENT_IOC_ID, (long)&event->id, 0, 0, 0);
  return fd;
}

static int copy_attribute(const struct perf_event_attr *attr, struct perf_event_attr *ret) {
  size_t size = attr->size ?: PERF_ATTR_SIZE_VER0;
  if (size < PERF_ATTR_SIZE_VER0)
    return -E2BIG;
  for (size_t i = sizeof *ret; i < size; i++)
    if (((const char *)attr)[i])
      return -E2BIG;
  memcpy(ret, attr, size < sizeof *ret ? size : sizeof *ret);
  ret->size = sizeof *ret;
  return 0;
}

static int open_event(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd,
                      unsigned long flags, bool is_rival) {
  struct event *event = resize(NULL, sizeof *event);
  *event = (struct event){.cpu = ANY_CPU, .pid = -1, .pmu = SOFTWARE_PMU};
  event->leader = event_of(leader_fd) ?: event;
  int fd = leader_fd != -1 && event->leader == event ? -EBADF : copy_attribute(attr, &event->attr);
  fd = fd ?: event_admit(event, pid, cpu, flags);
  if (fd == 0) {
    event->kind = is_rival ? EVENT_SIMULATED : kind_for(event);
    /* The exec is not seen from here, so it is taken to follow at once. */
    event->enabled = !attr->disabled || attr->enable_on_exec;
    fd = open_descriptor(event, pid, leader_fd, flags);
  }
  journal_add("open", event, fd);
  if (fd < 0) {
    free(event->cgroup);
    free(event);
    return fd;
  }
  event->offset = machine.first_count;
  event_unsettle(event);
  join_group(event);
  event_add_descriptor(event, fd);
  return fd;
}

int event_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd,
               unsigned long flags) {
  return open_event(attr, pid, cpu, leader_fd, flags, false);
}

int event_open_rival(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd) {
  return open_event(attr, pid, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC, true);
}

bool event_is_on(const struct event *event) {
  return event->enabled && event->leader->enabled && !event->dead && !event->leader->unschedulable;
}

static void set_enabled(struct event *event, bool enabled, bool whole_group) {
  event_unsettle(event);
  for (struct event *member = event->leader; member; member = member->next_sibling) {
    if (member == event || whole_group) {
      member->enabled = enabled;
      member->unschedulable = false;
    }
    if (member->kind == EVENT_CLOCK_BACKED)
      real_ioctl(member, event_is_on(member) ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    else if (member->ring)
      ring_publish(member->ring);
  }
}

static void reset(struct event *event, bool whole_group) {
  group_advance(event->leader);
  for (struct event *member = event->leader; member; member = member->next_sibling)
    if (member == event || whole_group)
      member->offset = -(uint64_t)member->count;
}

static int set_period(struct event *event, uint64_t period) {
  if (!event->attr.sample_period || !period || period >> 63)
    return -EINVAL;
  group_advance(event->leader);
  event->attr.sample_period = period;
  event->sampled_count = event->count;
  journal_add("period", event, 0);
  return event->kind == EVENT_CLOCK_BACKED ? backing_set_period(event) : 0;
}

static int set_output(struct event *event, int target_fd) {
  struct event *target = event_of(target_fd);
  if (!target)
    return -EBADF;
  if ((event->kind == EVENT_SIMULATED) != (target->kind == EVENT_SIMULATED))
    give_up("a real and a simulated event cannot share a ring");
  if (event->kind == EVENT_CLOCK_BACKED && target->kind == EVENT_REAL)
    give_up("a hardware sampler cannot write to a software event's ring");
  int error =
      event->kind == EVENT_SIMULATED ? 0 : real_ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, target_fd);
  return error || event->kind == EVENT_REAL ? error : ring_redirect(event, target);
}

int event_control(struct event *event, unsigned long request, unsigned long argument) {
  request = (unsigned)request;
  if (request == PERF_EVENT_IOC_SET_OUTPUT)
    return set_output(event, (int)argument);
  if (event->kind == EVENT_REAL)
    return event->dead && request == PERF_EVENT_IOC_ENABLE ? 0
                                                           : real_ioctl(event, request, argument);
  switch (request) {
  case PERF_EVENT_IOC_ENABLE:
  case PERF_EVENT_IOC_DISABLE:
    set_enabled(event, request == PERF_EVENT_IOC_ENABLE, argument & PERF_IOC_FLAG_GROUP);
    return 0;
  case PERF_EVENT_IOC_RESET:
    reset(event, argument & PERF_IOC_FLAG_GROUP);
    return 0;
  case PERF_EVENT_IOC_PERIOD:
    return set_period(event, *(const uint64_t *)argument);
  case PERF_EVENT_IOC_SET_BPF:
    /* Made-up samples interrupt nothing, so there the program never runs. */
    return event->kind == EVENT_CLOCK_BACKED ? real_ioctl(event, request, argument) : 0;
  case PERF_EVENT_IOC_ID:
    *(uint64_t *)argument = event->id;
    return 0;
  default:
    return -ENOTTY;
  }
}

void group_kill(struct event *leader) {
  for (struct event *member = leader; member; member = member->next_sibling) {
    member->dead = true;
    if (member->kind != EVENT_SIMULATED)
      real_ioctl(member, PERF_EVENT_IOC_DISABLE, 0);
  }
  break_up_group(leader);
}

/* A thread's events outlive the CPU; all others stop for good and lose their groups. */
void cpu_go_offline(int cpu) {
  for (struct event *leader = machine.cpus[cpu].groups; leader; leader = leader->next_group)
    if (leader->pid < 0)
      group_kill(leader);
}
