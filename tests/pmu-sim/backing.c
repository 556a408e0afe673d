/* A hardware sampler on a thread or a cgroup is a real cpu-clock event underneath, so its stacks
 * are real. The program reads a copy of the real ring, with periods in the hardware's units. */
#include "sim.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#define SHORTEST_PERIOD_NS 100000
#define LONGEST_PERIOD_NS 1e15

#define FIELDS_BEFORE_ID (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)
#define FIELDS_BEFORE_PERIOD                                                                       \
  (PERF_SAMPLE_IDENTIFIER | FIELDS_BEFORE_ID | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |            \
   PERF_SAMPLE_CPU)
#define FIELDS_AFTER_SOURCE                                                                        \
  (PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |                          \
   PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE)

static uint64_t size_of(uint64_t fields) {
  return (uint64_t)__builtin_popcountll(fields) * sizeof(uint64_t);
}

static uint64_t clock_period(struct event *event) {
  event->rate =
      event_is_load_sampler(event) ? stream_rate_for(event) : rule_value(RULE_RATE, event, 0);
  if (event->attr.freq)
    return event->attr.sample_freq;
  double period_ns = (double)event->attr.sample_period * NS_PER_S / event->rate;
  if (period_ns > LONGEST_PERIOD_NS)
    period_ns = LONGEST_PERIOD_NS;
  event->clock_period_ns =
      period_ns < SHORTEST_PERIOD_NS ? SHORTEST_PERIOD_NS : (uint64_t)period_ns;
  return event->clock_period_ns;
}

int backing_open(struct event *event, pid_t pid, unsigned long flags) {
  struct perf_event_attr attr = event->attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_CPU_CLOCK;
  attr.config1 = attr.config2 = attr.precise_ip = attr.pinned = 0;
  attr.sample_period = clock_period(event);
  attr.disabled |= event->leader->attr.enable_on_exec || !event->leader->enabled;
  attr.enable_on_exec |= event->leader->attr.enable_on_exec;
  return (int)real_syscall(SYS_perf_event_open, (long)&attr, pid,
                           event->cpu == ANY_CPU ? -1 : event->cpu, -1, (long)flags, 0);
}

int backing_set_period(struct event *event) {
  uint64_t period = clock_period(event);
  return (int)real_syscall(SYS_ioctl, event->fds[0], PERF_EVENT_IOC_PERIOD, (long)&period, 0, 0, 0);
}

/* NULL for a real software event that shares the ring. */
static struct event *writer_of(const struct ring *ring, uint64_t body) {
  uint64_t fields = ring->owner->attr.sample_type;
  if (!(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
    return ring->owner;
  uint64_t offset = fields & PERF_SAMPLE_IDENTIFIER ? 0 : size_of(fields & FIELDS_BEFORE_ID);
  struct event *writer = ring->writers;
  while (writer && writer->id != *ring_word(ring->page, body + offset))
    writer = writer->next_writer;
  return writer;
}

static void translate_sample(const struct ring *ring, uint64_t body, uint64_t end) {
  struct event *event = writer_of(ring, body);
  if (!event)
    return;
  uint64_t fields = event->attr.sample_type;
  if (fields & PERF_SAMPLE_PERIOD) {
    volatile uint64_t *period =
        ring_word(ring->page, body + size_of(fields & FIELDS_BEFORE_PERIOD));
    *period = *period == event->clock_period_ns
                  ? event->attr.sample_period
                  : (uint64_t)((double)*period * event->rate / NS_PER_S);
  }
  const struct load *load = event_is_load_sampler(event) ? stream_next(event) : NULL;
  if (!load)
    return;
  end -= size_of(fields & FIELDS_AFTER_SOURCE);
  if (fields & PERF_SAMPLE_REGS_INTR)
    end -= sizeof(uint64_t) + size_of(event->attr.sample_regs_intr);
  if (fields & PERF_SAMPLE_DATA_SRC)
    *ring_word(ring->page, end -= sizeof(uint64_t)) = load->data_source;
  if (fields & PERF_SAMPLE_WEIGHT_TYPE)
    *ring_word(ring->page, end - sizeof(uint64_t)) = load_weight(event, load);
  journal_count_sample();
}

/* Both rings have the same head and tail, so the real one overflows when the copy would. */
void backing_mirror(struct ring *ring) {
  uint64_t head = __atomic_load_n(&ring->real_page->data_head, __ATOMIC_ACQUIRE);
  while (ring->head < head) {
    uint64_t header = *ring_word(ring->real_page, ring->head), end = ring->head + (header >> 48);
    for (uint64_t at = ring->head; at < end; at += sizeof(uint64_t))
      *ring_word(ring->page, at) = *ring_word(ring->real_page, at);
    if ((uint32_t)header == PERF_RECORD_SAMPLE)
      translate_sample(ring, ring->head + sizeof header, end);
    ring->head = end;
  }
  __atomic_store_n(&ring->page->data_head, ring->head, __ATOMIC_RELEASE);
  __atomic_store_n(&ring->real_page->data_tail,
                   __atomic_load_n(&ring->page->data_tail, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
}
