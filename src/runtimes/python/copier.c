#include "runtimes/python/copier.h"

#include "base/clock.h"
#include "base/cursor.h"
#include "base/drops.h"
#include "base/log.h"
#include "kernel/perf.h"
#include "kernel/ring.h"
#include "runtimes/python/inbox.h"
#include "runtimes/python/program.h"

/* Sample rings are drained when half full, so chains of twice this fit: about 130 frames. */
#define RING_BYTES_PER_SAMPLE (4 * KIB)
#define RING_BYTES_MIN (32 * KIB)
#define ALL_RINGS_BYTES_MAX (24 * MIB)
/* Longer than a sample may wait for a file. */
#define SWEEP_NS (6 * NS_PER_S)
#define CHAIN_FIELDS                                                                               \
  (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER)
/* After the header, the instruction pointer, the ids and the time. */
#define RAW_DATA_AT 32
#define RETRY_NS (60 * NS_PER_S)

struct cpu_ring {
  struct ring ring;
  int fd;
  uint64_t reached_ns; /* the time of the last chain that was taken out */
};

struct copier {
  struct program program;
  struct diagnosis diagnosis; /* FEATURE_OFF until loading has been tried */
  bool wanted;                /* a Python process has turned up */
  bool complained;

  struct cpu_list cpus;
  struct perf_event_attr attr;
  size_t ring_size;
  struct cpu_ring *rings; /* by CPU number; NULL while closed */
  size_t cpu_limit;
  uint64_t retry_rings_ns;

  struct inbox inbox;
  uint64_t sweep_ns;
  uint64_t scratch[RECORD_BYTES_MAX / sizeof(uint64_t)];
};

int copier_create(size_t max_bytes, struct copier **ret) {
  *ret = calloc(1, sizeof **ret);
  if (!*ret)
    return -ENOMEM;
  (*ret)->program = PROGRAM_UNLOADED;
  (*ret)->inbox.max_bytes = max_bytes;
  return 0;
}

static void close_rings(struct copier *copier) {
  for (size_t cpu = 0; cpu < copier->cpu_limit; cpu++) {
    if (copier->rings[cpu].fd >= 0)
      program_set_ring(&copier->program, (int)cpu, -1);
    ring_unmap(&copier->rings[cpu].ring);
    cleanup_close(&copier->rings[cpu].fd);
  }
  free(copier->rings);
  copier->rings = NULL;
  copier->cpu_limit = 0;
}

void copier_destroy(struct copier *copier) {
  if (!copier)
    return;
  close_rings(copier);
  program_unload(&copier->program);
  inbox_deinit(&copier->inbox);
  free(copier);
}

static void complain(struct copier *copier, const struct diagnosis *why) {
  if (!copier->complained)
    log_message(LOG_LEVEL_WARNING, "running Python code gets native frames only: %s%s%s",
                why->reason, why->remedy[0] ? "; " : "", why->remedy);
  copier->complained = true;
}

static int open_ring(struct copier *copier, int cpu) {
  struct cpu_ring *ring = &copier->rings[cpu];
  struct perf_event_attr attr = copier->attr;
  ring->fd =
      perf_open(&attr, &(struct event_site){.kind = TARGET_HOST, .handle = -1, .cpu = cpu}, -1);
  if (ring->fd < 0)
    return ring->fd == -ENODEV ? 0 : ring->fd; /* it has just gone offline */
  int error = ring_map(&ring->ring, ring->fd, copier->ring_size);
  return error < 0 ? error : program_set_ring(&copier->program, cpu, ring->fd);
}

static int open_each_ring(struct copier *copier) {
  size_t limit = cpu_list_limit(&copier->cpus);
  copier->rings = malloc(limit * sizeof *copier->rings);
  if (!copier->rings)
    return -ENOMEM;
  for (; copier->cpu_limit < limit; copier->cpu_limit++)
    copier->rings[copier->cpu_limit] = (struct cpu_ring){.fd = -1};
  cpu_list_for_each (cpu, &copier->cpus) {
    int error = open_ring(copier, cpu);
    if (error < 0)
      return error;
  }
  return 0;
}

static void open_rings_if_needed(struct copier *copier) {
  if (copier->rings || !copier->wanted || copier->program.fd < 0 || !copier->ring_size ||
      clock_monotonic_ns() < copier->retry_rings_ns)
    return;
  int error = open_each_ring(copier);
  if (error == 0)
    return;
  close_rings(copier);
  copier->retry_rings_ns = clock_monotonic_ns() + RETRY_NS;
  struct diagnosis why;
  diagnosis_set(&why, FEATURE_BROKEN, "cannot open a ring of %zu KiB for each CPU: %s",
                copier->ring_size / KIB, strerror(-error));
  complain(copier, &why);
}

void copier_deliver(struct copier *copier, const struct record *record, const struct chain *chain) {
  if (inbox_add(&copier->inbox, &record->sample, record->time_ns, chain) < 0)
    drops_add(DROP_PYTHON_CHAINS, 1);
}

/* NULL when it does not fit in the record. */
static const struct chain *find_chain(const void *record, size_t size) {
  struct cursor bytes = cursor_over(record, size);
  cursor_take(&bytes, RAW_DATA_AT, 1);
  cursor_u32(&bytes); /* the size of the raw data, with its padding */
  const struct chain *chain = cursor_take(&bytes, 1, sizeof *chain);
  return chain && cursor_take(&bytes, chain->size, 1) ? chain : NULL;
}

static void take_record(struct copier *copier, struct cpu_ring *ring, size_t size) {
  const void *bytes = ring_record(&ring->ring, size, copier->scratch);
  struct record record;
  if (record_decode(&copier->attr, bytes, size, &record) < 0) {
    drops_add(DROP_BAD_RECORDS, 1);
    return;
  }
  if (record.kind == RECORD_LOST)
    drops_add(DROP_PYTHON_CHAINS, record.lost_count);
  const struct chain *chain = record.kind == RECORD_SAMPLE ? find_chain(bytes, size) : NULL;
  if (!chain)
    return;
  ring->reached_ns = record.time_ns;
  copier_deliver(copier, &record, chain);
}

/* Up to and including the first chain that is later than `time_ns`. */
static void drain_ring(struct copier *copier, struct cpu_ring *ring, uint64_t time_ns) {
  if (!ring->ring.control)
    return;
  uint64_t head = ring_head(&ring->ring);
  struct perf_event_header header;
  while (ring->reached_ns <= time_ns && ring->ring.tail < head &&
         ring_peek(&ring->ring, head, &header)) {
    take_record(copier, ring, header.size);
    ring_advance(&ring->ring, header.size);
  }
}

void copier_service(struct copier *copier) {
  open_rings_if_needed(copier);
  for (size_t cpu = 0; cpu < copier->cpu_limit; cpu++)
    drain_ring(copier, &copier->rings[cpu], UINT64_MAX);
  if (copier->inbox.bytes && clock_monotonic_ns() >= copier->sweep_ns) {
    inbox_sweep(&copier->inbox);
    copier->sweep_ns = clock_monotonic_ns() + SWEEP_NS;
  }
}

static size_t fit_ring_size(size_t ring_samples, size_t cpu_count) {
  size_t size = LARGER(RING_BYTES_MIN, (size_t)getpagesize());
  while (size < ring_samples * RING_BYTES_PER_SAMPLE && 2 * size * cpu_count <= ALL_RINGS_BYTES_MAX)
    size *= 2;
  return size;
}

void copier_follow(struct copier *copier, const struct cpu_list *cpus,
                   const struct perf_event_attr *attr, size_t ring_samples) {
  copier_service(copier);
  close_rings(copier);
  copier->cpus = *cpus;
  copier->ring_size = fit_ring_size(ring_samples, (size_t)cpu_list_count(cpus));
  copier->attr = perf_attr_for(
      &(struct event_code){.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_BPF_OUTPUT});
  copier->attr.sample_type = CHAIN_FIELDS;
  copier->attr.sample_regs_user = attr->sample_regs_user;
  copier->attr.sample_period = 1;
  copier->attr.use_clockid = attr->use_clockid;
  copier->attr.clockid = attr->clockid;
  copier->retry_rings_ns = 0;
  open_rings_if_needed(copier);
}

void copier_load(struct copier *copier) {
  if (copier->diagnosis.state == FEATURE_OFF)
    program_load(&copier->program, &copier->diagnosis);
}

int copier_program(const struct copier *copier) {
  return copier->program.fd;
}

void copier_note_refusal(struct copier *copier, const char *event, int error) {
  diagnosis_set(&copier->diagnosis, FEATURE_BROKEN, "cannot attach a BPF program to %s: %s", event,
                strerror(-error));
  if (copier->wanted)
    complain(copier, &copier->diagnosis);
}

size_t copier_bytes(const struct copier *copier) {
  return copier->inbox.bytes;
}

int copier_enrol(struct copier *copier, uint32_t pid, const struct enrolment *enrolment) {
  copier->wanted = true;
  copier_load(copier);
  if (copier->diagnosis.state != FEATURE_WORKING)
    complain(copier, &copier->diagnosis);
  if (copier->program.fd < 0)
    return -ENOTSUP;
  open_rings_if_needed(copier);
  int error = program_enrol(&copier->program, pid, enrolment);
  if (error < 0)
    drops_add(DROP_PROCESSES, 1);
  return error;
}

void copier_dismiss(struct copier *copier, uint32_t pid) {
  if (copier->program.fd >= 0)
    program_dismiss(&copier->program, pid);
}

struct chain *copier_take(struct copier *copier, const struct sample *sample, uint64_t time_ns) {
  /* A chain is written before its sample. Later ones wait in the ring, where they cost nothing. */
  if (sample->cpu < copier->cpu_limit)
    drain_ring(copier, &copier->rings[sample->cpu], time_ns);
  return inbox_take(&copier->inbox, sample, time_ns);
}

void copier_diagnose(struct diagnosis *ret) {
  struct program program;
  program_load(&program, ret);
  program_unload(&program);
}
