#include "kernel/sampler.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/drops.h"
#include "kernel/cgroups.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

/* Threads times CPUs, for a pid. */
#define EVENTS_MAX 16384
/* How often to start over because the process made a thread while we were attaching. */
#define ATTACH_ATTEMPTS 3

/* One attempt at opening a sampler. */
struct opening {
  const struct sampler_request *request;
  struct perf_event_attr attr;
  size_t ring_size;
  bool ring_refused;
  size_t descriptors_needed;
};

void sampler_close(struct sampler *sampler) {
  for (size_t i = 0; i < sampler->cpu_count; i++) {
    struct sampler_cpu *cpu = &sampler->cpus[i];
    /* Closing is not enough while a child that another plugin forked shares the descriptor. */
    if (cpu->watched < cpu->count)
      epoll_ctl(sampler->epoll_fd, EPOLL_CTL_DEL, cpu->descriptors[cpu->watched].event, NULL);
    ring_unmap(&cpu->ring);
    for (size_t j = 0; j < cpu->count; j++) {
      cleanup_close(&cpu->descriptors[j].event);
      cleanup_close(&cpu->descriptors[j].leader);
    }
    free(cpu->descriptors);
  }
  free(sampler->cpus);
  *sampler = (struct sampler){0};
}

static int watch(const struct sampler *sampler, int fd) {
  struct epoll_event interest = {.events = EPOLLIN, .data.fd = fd};
  return epoll_ctl(sampler->epoll_fd, EPOLL_CTL_ADD, fd, &interest) < 0 ? -errno : 0;
}

static int open_leader(const struct opening *opening, const struct event_code *code,
                       const struct event_site *site) {
  struct perf_event_attr attr = perf_attr_for(code);
  attr.disabled = 1;
  attr.use_clockid = opening->attr.use_clockid;
  attr.clockid = opening->attr.clockid;
  return perf_open(&attr, site, -1);
}

static int open_event(struct opening *opening, const struct sampler_event *event,
                      const struct event_site *site, int leader) {
  struct perf_event_attr *attr = &opening->attr;
  attr->size = sizeof *attr;
  attr->type = event->code.type;
  attr->config = event->code.config;
  attr->config1 = event->code.config1;
  attr->config2 = event->code.config2;
  attr->exclude_user |= event->code.exclude_user;
  attr->exclude_kernel |= event->code.exclude_kernel;
  attr->precise_ip = event->precise_ip;
  attr->disabled = leader < 0;
  attr->watermark = 1;
  attr->wakeup_watermark = (uint32_t)(opening->ring_size / 4);
  return perf_open(attr, site, leader);
}

/* The first event on a CPU owns the ring, and the others write into it. */
static int connect_ring(struct sampler *sampler, struct opening *opening, struct sampler_cpu *cpu,
                        int fd) {
  if (cpu->ring.control)
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->descriptors[0].event) < 0 ? -errno : 0;
  int error = ring_map(&cpu->ring, fd, opening->ring_size);
  opening->ring_refused = error < 0;
  return error < 0 ? error : watch(sampler, fd);
}

static int attach_on_cpu(struct sampler *sampler, struct opening *opening, size_t index,
                         int handle) {
  const struct sampler_event *event = &opening->request->events[index];
  struct sampler_cpu *cpu = &sampler->cpus[index];
  struct event_site site = {opening->request->target->kind, handle, event->cpu};
  if (array_reserve(&cpu->descriptors, &cpu->capacity, cpu->count + 1, sizeof *cpu->descriptors) <
      0)
    return -ENOMEM;
  int leader = event->needs_leader ? open_leader(opening, &event->leader, &site) : -1;
  if (event->needs_leader && leader < 0)
    return leader;
  int fd = open_event(opening, event, &site, leader);
  if (fd < 0) {
    cleanup_close(&leader);
    return fd;
  }
  cpu->descriptors[cpu->count++] = (struct sampler_descriptors){fd, leader};
  return connect_ring(sampler, opening, cpu, fd);
}

/* A CPU may go offline, and a thread may end, just before we reach it. */
static int attach(struct sampler *sampler, struct opening *opening, int handle) {
  for (size_t i = 0; i < sampler->cpu_count; i++) {
    int error = attach_on_cpu(sampler, opening, i, handle);
    if (error < 0 && (opening->ring_refused || (error != -ENODEV && error != -ESRCH)))
      return error;
  }
  return 0;
}

static int compare_pids(const void *a, const void *b) {
  return *(const pid_t *)a - *(const pid_t *)b;
}

/* A new thread may or may not have inherited its parent's events, and there is no telling. */
static bool gained_threads(pid_t pid, pid_t *before, size_t before_count) {
  CLEANUP_FREE pid_t *now = NULL;
  size_t count = 0;
  if (target_list_threads(pid, &now, &count) < 0)
    return false;
  qsort(before, before_count, sizeof *before, compare_pids);
  for (size_t i = 0; i < count; i++)
    if (!bsearch(&now[i], before, before_count, sizeof *before, compare_pids))
      return true;
  return false;
}

/* -EAGAIN asks for another attempt. */
static int attach_to_threads(struct sampler *sampler, struct opening *opening, bool last_attempt) {
  pid_t pid = opening->request->target->pid;
  CLEANUP_FREE pid_t *threads = NULL;
  size_t count = 0;
  int error = target_list_threads(pid, &threads, &count);
  size_t attached = SMALLER(count, EVENTS_MAX / sampler->cpu_count);
  opening->descriptors_needed *= attached;
  size_t refused = 0;
  for (size_t i = 0; error == 0 && i < attached; i++) {
    error = attach(sampler, opening, threads[i]);
    /* A set-uid child is closed to an unprivileged user, but the rest of the family is not. */
    if (error == -EACCES && i > 0) {
      refused++;
      error = 0;
    }
  }
  if (error < 0)
    return error;
  if (count && attached == count && !last_attempt && gained_threads(pid, threads, count))
    return -EAGAIN;
  drops_add(DROP_UNSAMPLED_THREADS, count - attached + refused);
  return 0;
}

static int open_once(struct sampler *sampler, struct opening *opening, bool last_attempt) {
  const struct sampler_request *request = opening->request;
  opening->ring_refused = false;
  opening->descriptors_needed = request->event_count * (request->events[0].needs_leader ? 2 : 1);
  sampler->epoll_fd = request->epoll_fd;
  sampler->cpus = calloc(request->event_count, sizeof *sampler->cpus);
  if (!sampler->cpus)
    return -ENOMEM;
  sampler->cpu_count = request->event_count;
  if (request->target->kind == TARGET_PID)
    return attach_to_threads(sampler, opening, last_attempt);
  if (request->target->kind == TARGET_HOST)
    return attach(sampler, opening, -1);
  CLEANUP_CLOSE int cgroup = cgroup_open(request->target->cgroup, NULL);
  return cgroup < 0 ? cgroup : attach(sampler, opening, cgroup);
}

static bool has_ring(const struct sampler *sampler) {
  for (size_t i = 0; i < sampler->cpu_count; i++)
    if (sampler->cpus[i].ring.control)
      return true;
  return false;
}

/* Asks for less, where that is what the error calls for. */
static bool concede(struct opening *opening, int error) {
  if (opening->ring_refused) {
    opening->ring_size /= 2;
    return opening->ring_size >= opening->request->least_ring_size;
  }
  uint64_t fields = opening->attr.sample_type;
  if (error == -EINVAL && (fields & PERF_SAMPLE_WEIGHT_STRUCT)) /* before Linux 5.12 */
    opening->attr.sample_type ^= PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_WEIGHT;
  else if (error == -EINVAL) /* before 5.7, or built without CONFIG_CGROUP_PERF */
    opening->attr.sample_type &= ~(uint64_t)PERF_SAMPLE_CGROUP;
  return opening->attr.sample_type != fields;
}

static void explain(const struct opening *opening, int error, struct diagnosis *why) {
  const struct sampler_request *request = opening->request;
  if (!opening->ring_refused) {
    perf_explain(error, request->name, request->target->kind, opening->descriptors_needed, why);
    return;
  }
  diagnosis_set(why, SIGNAL_BROKEN,
                "%s: cannot map %zu KiB of locked memory for each of %zu CPUs: %s", request->name,
                request->least_ring_size / KIB, request->event_count, strerror(-error));
  if (error == -EPERM)
    diagnosis_set_remedy(why, "grant CAP_IPC_LOCK, or set LimitMEMLOCK=160M in collectd's unit");
}

int sampler_open(struct sampler *sampler, const struct sampler_request *request,
                 struct diagnosis *why) {
  struct opening opening = {
      .request = request, .attr = request->attr, .ring_size = request->ring_size};
  for (int races = 1;;) {
    int error = open_once(sampler, &opening, races == ATTACH_ATTEMPTS);
    if (error == 0 && !has_ring(sampler))
      error = request->target->kind == TARGET_PID ? -ESRCH : -ENODEV;
    if (error == 0) {
      sampler->attr = opening.attr;
      return 0;
    }
    sampler_close(sampler);
    bool raced = error == -EAGAIN && races++ < ATTACH_ATTEMPTS;
    if (!raced && !concede(&opening, error)) {
      explain(&opening, error, why);
      return error;
    }
  }
}

int sampler_set_enabled(struct sampler *sampler, bool enabled) {
  unsigned long request = enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
  for (size_t i = 0; i < sampler->cpu_count; i++) {
    for (size_t j = 0; j < sampler->cpus[i].count; j++) {
      struct sampler_descriptors group = sampler->cpus[i].descriptors[j];
      if (ioctl(group.leader >= 0 ? group.leader : group.event, request, 0) < 0)
        return -errno;
    }
  }
  return 0;
}

int sampler_set_period(struct sampler *sampler, uint64_t period) {
  for (size_t i = 0; i < sampler->cpu_count; i++)
    if (sampler->cpus[i].count &&
        ioctl(sampler->cpus[i].descriptors[0].event, PERF_EVENT_IOC_PERIOD, &period) < 0)
      return -errno;
  sampler->attr.sample_period = period;
  return 0;
}

void sampler_flush(struct sampler *sampler) {
  /* The kernel batches only precise samples without call chains, and only with its own clock. */
  const struct perf_event_attr *attr = &sampler->attr;
  if (!attr->precise_ip || (attr->sample_type & PERF_SAMPLE_CALLCHAIN) || attr->use_clockid)
    return;
  for (size_t i = 0; i < sampler->cpu_count; i++) {
    uint64_t count;
    for (size_t j = 0; j < sampler->cpus[i].count; j++)
      if (read(sampler->cpus[i].descriptors[j].event, &count, sizeof count) < 0)
        break;
  }
}

void sampler_note_hangup(struct sampler *sampler, int fd) {
  for (size_t i = 0; i < sampler->cpu_count; i++) {
    struct sampler_cpu *cpu = &sampler->cpus[i];
    if (cpu->watched == cpu->count || cpu->descriptors[cpu->watched].event != fd)
      continue;
    /* A ring wakes all the events that write to it, so any live one will do. */
    epoll_ctl(sampler->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    while (++cpu->watched < cpu->count && watch(sampler, cpu->descriptors[cpu->watched].event) < 0)
      continue;
  }
}

int sampler_measure_cycle(const struct event_code *cycles, double *ret_ns) {
  struct perf_event_attr attr = perf_attr_for(cycles);
  attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
  CLEANUP_CLOSE int fd = perf_open(&attr, &(struct event_site){TARGET_PID, gettid(), -1}, -1);
  if (fd < 0)
    return fd;
  /* The monotonic clock is read in user mode, which may be all that we are allowed to count. */
  for (uint64_t end_ns = clock_monotonic_ns() + NS_PER_MS; clock_monotonic_ns() < end_ns;)
    continue;
  struct {
    uint64_t count, running_ns;
  } reading;
  if (read(fd, &reading, sizeof reading) != sizeof reading || !reading.count || !reading.running_ns)
    return -ENODATA;
  *ret_ns = (double)reading.running_ns / (double)reading.count;
  return 0;
}
