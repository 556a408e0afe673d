#include "monitor/sampler_rings.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

/* The timer allows for cycles at this speed, and half a ring is to spare even then. */
#define FASTEST_GHZ 5.0
/* Rings that need a faster timer wake the thread instead, which is free while the target idles. */
#define DRAIN_TIMER_MIN_NS (50 * NS_PER_MS)

uint64_t sampler_drain_within_ns(const struct sampler *sampler) {
  if (sampler->kind != SAMPLER_CPU || !sampler_is_open(sampler))
    return UINT64_MAX;
  double period_ns = (double)sampler->attr.sample_period;
  if (sampler->attr.type != PERF_TYPE_SOFTWARE)
    period_ns /= FASTEST_GHZ;
  double samples =
      (double)sampler->ring_size / 2 / (double)planned_stack_sample_bytes(sampler->plan);
  return (uint64_t)(samples * period_ns);
}

uint32_t sampler_watermark(const struct sampler *sampler) {
  return (uint32_t)(sampler->ring_size / 4);
}

static int start_polling(struct sampler *sampler, size_t member) {
  int cpu = sampler->events.members[member].site.cpu;
  struct epoll_event interest = {.events = EPOLLIN,
                                 .data.u64 = (uint64_t)sampler->number << 32 | (uint32_t)cpu};
  int fd = sampler_fds_at(sampler, member)->event;
  if (epoll_ctl(sampler->plan->epoll_fd, EPOLL_CTL_ADD, fd, &interest) < 0)
    return -errno;
  sampler->cpus[cpu].polled_member = member;
  return 0;
}

static void stop_polling(struct sampler *sampler, struct sampler_cpu *cpu) {
  if (cpu->polled_member != SIZE_MAX)
    epoll_ctl(sampler->plan->epoll_fd, EPOLL_CTL_DEL,
              sampler_fds_at(sampler, cpu->polled_member)->event, NULL);
  cpu->polled_member = SIZE_MAX;
}

/* A ring wakes all the events that write to it, so when a thread ends, any live one will do. */
static void poll_next_thread(struct sampler *sampler, int cpu) {
  size_t ended = sampler->cpus[cpu].polled_member;
  stop_polling(sampler, &sampler->cpus[cpu]);
  for (size_t i = ended + 1; i < sampler->events.count; i++)
    if (sampler->events.members[i].site.cpu == cpu && sampler_fds_at(sampler, i)->open &&
        start_polling(sampler, i) == 0)
      return;
}

bool sampler_note_wakeup(struct sampler *sampler, uint32_t cpu, uint32_t epoll_events) {
  if (cpu >= sampler->cpu_limit || sampler->cpus[cpu].polled_member == SIZE_MAX)
    return false;
  if (epoll_events & (EPOLLHUP | EPOLLERR))
    poll_next_thread(sampler, (int)cpu);
  /* With less than this in it, the ring is at most half full when it wakes us again. */
  const struct ring *ring = &sampler->cpus[cpu].ring;
  return ring_head(ring) - ring->tail >= sampler_watermark(sampler);
}

int sampler_connect_ring(struct sampler *sampler, size_t member) {
  struct sampler_cpu *cpu = &sampler->cpus[sampler->events.members[member].site.cpu];
  int fd = sampler_fds_at(sampler, member)->event;
  if (cpu->ring.control)
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->ring_fd) < 0 ? -errno : 0;
  int error = ring_map(&cpu->ring, fd, sampler->ring_size);
  sampler->ring_refused = error < 0;
  if (error < 0)
    return error;
  cpu->ring_fd = fd;
  bool timed =
      sampler->kind == SAMPLER_CPU && sampler_drain_within_ns(sampler) >= DRAIN_TIMER_MIN_NS;
  return timed ? 0 : start_polling(sampler, member);
}

void sampler_disconnect_ring(struct sampler *sampler, const struct event_member *member) {
  struct sampler_cpu *cpu = &sampler->cpus[member->site.cpu];
  const struct sampler_fds *fds = member->events;
  /* Closing is not enough while a child that another plugin forked shares the descriptor. */
  stop_polling(sampler, cpu);
  if (fds->event == cpu->ring_fd)
    ring_unmap(&cpu->ring);
}
