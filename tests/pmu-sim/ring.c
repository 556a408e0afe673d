/* Rings in the kernel's layout, and the records in them. */
#include "sim.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define RECORD_WORDS_MAX 96
#define KERNEL_ADDRESSES (UINT64_C(1) << 63)

struct record {
  uint64_t words[RECORD_WORDS_MAX];
  size_t count;
};

static int map_pages(size_t size, int flags, int fd, struct perf_event_mmap_page **ret) {
  long address = real_syscall(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (address < 0)
    return (int)address;
  *ret = (struct perf_event_mmap_page *)address;
  return 0;
}

static void unmap_real_pages(struct ring *ring) {
  if (ring->real_page)
    real_syscall(SYS_munmap, (long)ring->real_page, (long)ring->mapped_size, 0, 0, 0, 0);
}

static void attach(struct event *event, struct ring *ring) {
  ring_detach(event);
  event->ring = ring;
  event->next_writer = ring->writers;
  ring->writers = event;
}

void ring_detach(struct event *event) {
  if (!event->ring)
    return;
  struct event **link = &event->ring->writers;
  while (*link != event)
    link = &(*link)->next_writer;
  *link = event->next_writer;
  event->ring = NULL;
}

int ring_map(struct event *event, size_t size, void **ret) {
  size_t page_size = (size_t)getpagesize(), data_size = size - page_size;
  if (size < page_size || size % page_size || data_size & (data_size - 1) || event->ring ||
      (event->attr.inherit && event->cpu == ANY_CPU))
    return -EINVAL;
  struct ring made = {.mapped_size = size, .owner = event, .next = machine.rings};
  int error = 0;
  if (event->kind == EVENT_CLOCK_BACKED)
    error = map_pages(size, MAP_SHARED, event->fds[0], &made.real_page);
  if (error || (error = map_pages(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, &made.page))) {
    unmap_real_pages(&made);
    return error;
  }
  made.page->data_offset = page_size;
  made.page->data_size = data_size;
  uint64_t watermark = event->attr.watermark ? event->attr.wakeup_watermark : 0;
  made.watermark = !watermark ? data_size / 2 : watermark < data_size ? watermark : data_size;
  machine.rings = resize(NULL, sizeof made);
  *machine.rings = made;
  attach(event, machine.rings);
  journal_add("mmap", event, (long)size);
  *ret = made.page;
  return 0;
}

struct ring *ring_at(const void *address) {
  struct ring *ring = machine.rings;
  while (ring && ring->page != address)
    ring = ring->next;
  return ring;
}

void ring_unmap(struct ring *ring) {
  struct ring **link = &machine.rings;
  while (*link != ring)
    link = &(*link)->next;
  *link = ring->next;
  while (ring->writers)
    ring_detach(ring->writers);
  unmap_real_pages(ring);
  event_release_if_unused(ring->owner);
  free(ring);
}

/* As perf_event_set_output. */
int ring_redirect(struct event *event, struct event *target) {
  if (event == target || !target->ring || event->cpu != target->cpu ||
      (event->cpu == ANY_CPU && event->pid != target->pid) ||
      event->attr.use_clockid != target->attr.use_clockid ||
      (event->ring && event->ring->owner == event))
    return -EINVAL;
  attach(event, target->ring);
  return 0;
}

/* Rings are written by the word, never with memcpy: ThreadSanitizer would see that call, but not
 * the release of the head that makes it safe. */
volatile uint64_t *ring_word(const struct perf_event_mmap_page *page, uint64_t offset) {
  return (volatile uint64_t *)((const char *)page + page->data_offset +
                               (offset & (page->data_size - 1)));
}

static void put(struct record *record, uint64_t wanted, uint64_t value) {
  if (wanted)
    record->words[record->count++] = value;
}

static uint64_t timestamp(const struct event *event) {
  struct timespec now;
  clock_gettime(event->attr.use_clockid ? event->attr.clockid : CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static uint64_t pid_and_tid(const struct event *event, const struct load *load) {
  uint64_t pid = load->pid ?: event->pid >= 0 ? (uint32_t)event->pid : machine.default_pid;
  return pid << 32 | pid;
}

static void put_origin(struct record *record, const struct event *event, const struct load *load) {
  uint64_t fields = event->attr.sample_type;
  put(record, fields & PERF_SAMPLE_TID, pid_and_tid(event, load));
  put(record, fields & PERF_SAMPLE_TIME, timestamp(event));
  put(record, load->kind == LOAD_SAMPLE && fields & PERF_SAMPLE_ADDR, 0);
  put(record, fields & PERF_SAMPLE_ID, event->id);
  put(record, fields & PERF_SAMPLE_STREAM_ID, event->id);
  put(record, fields & PERF_SAMPLE_CPU, event->cpu == ANY_CPU ? 0 : event->cpu);
}

/* In the order of perf_output_sample. There are no registers, so there is no stack either. */
static void put_sample(struct record *record, const struct event *event, const struct load *load) {
  uint64_t fields = event->attr.sample_type;
  if (fields & (PERF_SAMPLE_READ | PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_AUX))
    give_up("a sample field is not simulated");
  put(record, fields & PERF_SAMPLE_IDENTIFIER, event->id);
  put(record, fields & PERF_SAMPLE_IP, load->ip);
  put_origin(record, event, load);
  put(record, fields & PERF_SAMPLE_PERIOD, load->period ?: event->attr.sample_period);
  if (fields & PERF_SAMPLE_CALLCHAIN) {
    bool kernel = load->ip & KERNEL_ADDRESSES;
    bool shown =
        !(kernel ? event->attr.exclude_callchain_kernel : event->attr.exclude_callchain_user);
    put(record, true, shown ? 2 : 0);
    put(record, shown, kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER);
    put(record, shown, load->ip);
  }
  put(record, fields & PERF_SAMPLE_REGS_USER, PERF_SAMPLE_REGS_ABI_NONE);
  put(record, fields & PERF_SAMPLE_STACK_USER, 0);
  put(record, fields & PERF_SAMPLE_WEIGHT_TYPE, load_weight(event, load));
  put(record, fields & PERF_SAMPLE_DATA_SRC, load->data_source);
  put(record, fields & PERF_SAMPLE_TRANSACTION, 0);
  put(record, fields & PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_REGS_ABI_NONE);
  put(record, fields & PERF_SAMPLE_PHYS_ADDR, 0);
  put(record, fields & PERF_SAMPLE_CGROUP, load->cgroup_id ?: event->cgroup_id ?: 1);
  put(record, fields & PERF_SAMPLE_DATA_PAGE_SIZE, 0);
  put(record, fields & PERF_SAMPLE_CODE_PAGE_SIZE, 0);
}

static void put_notice(struct record *record, const struct event *event, const struct load *load) {
  put(record, load->kind == LOAD_THROTTLE, timestamp(event));
  put(record, load->kind != LOAD_LOST_SAMPLES, event->id);
  put(record, true, load->kind == LOAD_THROTTLE ? event->id : load->period);
  if (event->attr.sample_id_all) {
    put_origin(record, event, load);
    put(record, event->attr.sample_type & PERF_SAMPLE_IDENTIFIER, event->id);
  }
}

static void put_record(struct record *record, const struct event *event, const struct load *load) {
  static const uint64_t types[] = {[LOAD_SAMPLE] = PERF_RECORD_SAMPLE,
                                   [LOAD_LOST] = PERF_RECORD_LOST,
                                   [LOAD_LOST_SAMPLES] = PERF_RECORD_LOST_SAMPLES,
                                   [LOAD_THROTTLE] = PERF_RECORD_THROTTLE};
  size_t start = record->count++;
  uint64_t misc = 0;
  if (load->kind == LOAD_SAMPLE) {
    misc = PERF_RECORD_MISC_EXACT_IP |
           (load->ip & KERNEL_ADDRESSES ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    put_sample(record, event, load);
  } else {
    put_notice(record, event, load);
  }
  record->words[start] =
      types[load->kind] | misc << 32 | (record->count - start) * sizeof(uint64_t) << 48;
}

bool ring_write(struct event *event, const struct load *load) {
  struct ring *ring = event->ring;
  struct record record;
  record.count = 0;
  if (ring->lost)
    put_record(&record, event, &(struct load){.kind = LOAD_LOST, .period = ring->lost});
  put_record(&record, event, load);
  uint64_t tail = __atomic_load_n(&ring->page->data_tail, __ATOMIC_ACQUIRE);
  if (ring->head - tail + record.count * sizeof(uint64_t) >= ring->page->data_size)
    return false;
  for (size_t i = 0; i < record.count; i++, ring->head += sizeof(uint64_t))
    *ring_word(ring->page, ring->head) = record.words[i];
  ring->lost = 0;
  ring->unpublished++;
  if (load->kind == LOAD_SAMPLE)
    journal_count_sample();
  return true;
}

void ring_publish(struct ring *ring) {
  if (!ring->unpublished)
    return;
  ring->unpublished = 0;
  __atomic_store_n(&ring->page->data_head, ring->head, __ATOMIC_RELEASE);
  bool by_events = !ring->owner->attr.watermark && ring->owner->attr.wakeup_events;
  if (!by_events && ring->head - ring->woken_at <= ring->watermark)
    return;
  ring->woken_at = ring->head - (ring->head - ring->woken_at) % ring->watermark;
  for (const struct event *writer = ring->writers; writer; writer = writer->next_writer)
    if (writer->fd_count)
      eventfd_write(writer->fds[0], 1);
}
