/* Plays load-latency samples: queued ones once each, and the stream at its rate. */
#include "sim.h"

/* About what fills the hardware's 64 KiB buffer. */
#define BUFFERED_SAMPLES 1024

/* LARGE_PEBS_FLAGS: what the hardware can record without an interrupt for each sample. */
#define BUFFERABLE_FIELDS                                                                          \
  (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |       \
   PERF_SAMPLE_CPU | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_IDENTIFIER |       \
   PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_REGS_INTR |                       \
   PERF_SAMPLE_REGS_USER | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CODE_PAGE_SIZE |                       \
   PERF_SAMPLE_WEIGHT_TYPE)

uint64_t load_weight(const struct event *event, const struct load *load) {
  if (!machine.pmus[event->pmu].two_weights)
    return load->latency;
  if (event->attr.sample_type & PERF_SAMPLE_WEIGHT)
    return load->cache_latency;
  return load->cache_latency | (load->latency < UINT16_MAX ? load->latency : UINT16_MAX) << 32;
}

/* A load without a latency stands for a record whose weight is missing, so it always passes. */
static bool is_seen(const struct event *event, const struct load *load) {
  return (load->cpu == ANY_CPU || load->cpu == event->cpu) &&
         (!load->latency || load->latency > event->attr.config1);
}

double stream_rate_for(const struct event *event) {
  size_t seen = 0;
  for (size_t i = 0; i < machine.stream.count; i++)
    seen += is_seen(event, &machine.stream.items[i]);
  return seen ? machine.stream_rate * (double)seen / (double)machine.stream.count : 0;
}

const struct load *stream_next(struct event *event) {
  for (size_t i = 0; i < machine.stream.count; i++) {
    const struct load *load =
        &machine.stream.items[event->stream_position++ % machine.stream.count];
    if (is_seen(event, load))
      return load;
  }
  return NULL;
}

/* Waits for room rather than lose a record. Returns whether it got to the end. */
static bool play_queue(struct event *event, struct load_list *queue) {
  for (; queue->next < queue->count; queue->next++) {
    const struct load *load = &queue->items[queue->next];
    if (is_seen(event, load) && !ring_write(event, load))
      return false;
  }
  return true;
}

/* Returns whether all of it fitted. */
static bool play_stream(struct event *event) {
  double period = (double)event->attr.sample_period;
  if (event->attr.freq)
    period = event->rate > period ? event->rate / period : 1;
  uint64_t due = (uint64_t)((event->count - event->sampled_count) / period);
  event->sampled_count += (double)due * period;
  for (const struct load *next; due && (next = stream_next(event)); due--) {
    struct load load = *next;
    load.period = load.period ?: (uint64_t)period;
    if (!ring_write(event, &load)) {
      event->ring->lost += due;
      event->lost += due;
      return false;
    }
  }
  return true;
}

/* A thread's or a cgroup's buffer is emptied at each context switch, so only a CPU's fills. */
static bool is_buffered(const struct event *event) {
  const struct perf_event_attr *attr = &event->attr;
  return event->pid < 0 && !event->cgroup && !attr->freq && !attr->use_clockid &&
         (attr->watermark || !attr->wakeup_events) && !(attr->sample_type & ~BUFFERABLE_FIELDS);
}

/* One writer speaks for a ring, so the rate does not depend on how many threads share it. */
static struct event *find_sampler(const struct ring *ring) {
  struct event *oldest = NULL;
  for (struct event *writer = ring->writers; writer; writer = writer->next_writer)
    if (event_is_load_sampler(writer) && event_is_on(writer))
      oldest = writer;
  return oldest;
}

void loads_play(struct ring *ring) {
  struct event *event = find_sampler(ring);
  if (!event || !ring->page->data_size)
    return;
  group_advance(event->leader);
  if (event->leader->share == 0)
    return;
  bool fitted = play_queue(event, &machine.cpus[event->cpu].queue) &&
                play_queue(event, &machine.cpus[ANY_CPU].queue);
  fitted &= play_stream(event);
  if (!fitted || !is_buffered(event) || ring->unpublished >= BUFFERED_SAMPLES)
    ring_publish(ring);
}
