#include "latency/probe.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/drops.h"
#include "base/hash.h"
#include "latency/load_timer.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define BUFFER_BYTES (2 * MIB)
#define LINE_BYTES 64
#define LOADS_PER_ROUND 200
#define HITS_PER_ROUND 15
#define CHECK_READINGS 255
/* A reading this long was interrupted; no memory is that slow. */
#define INTERRUPTED_NS 16384
#define COARSEST_STEP_NS 20
#define LEAST_MISS_NS 10

struct node {
  int number;
  struct cpu_list cpus;
  uint64_t *buffer; /* NULL until the node is first visited */
};

struct probe {
  struct node *nodes;
  size_t node_count, node_capacity;
  struct cpu_list known_cpus; /* the nodes were listed for these */
  uint64_t epoch_ns, epoch_ticks;
  uint64_t lines_picked;
  bool timer_checked;
  struct diagnosis diagnosis;
};

/* Reads the two clocks together, trying again if something came between them. */
static void read_clocks(uint64_t *ret_ns, uint64_t *ret_ticks) {
  for (int attempt = 0; attempt < 8; attempt++) {
    *ret_ns = clock_read_ns(CLOCK_MONOTONIC);
    *ret_ticks = load_timer_ticks();
    if (clock_read_ns(CLOCK_MONOTONIC) - *ret_ns < 2000)
      return;
  }
}

/* Measured over the time since the last round, so a migrated or resumed machine corrects itself. */
static double measure_ns_per_tick(struct probe *probe) {
  uint64_t since_ns = probe->epoch_ns, since_ticks = probe->epoch_ticks;
  do
    read_clocks(&probe->epoch_ns, &probe->epoch_ticks);
  while (probe->epoch_ns - since_ns < NS_PER_MS / 4);
  return (double)(probe->epoch_ns - since_ns) / (double)(probe->epoch_ticks - since_ticks);
}

int probe_create(struct probe **ret) {
  struct probe *probe = calloc(1, sizeof *probe);
  if (!probe)
    return -ENOMEM;
  read_clocks(&probe->epoch_ns, &probe->epoch_ticks);
  *ret = probe;
  return 0;
}

static void forget_nodes(struct probe *probe) {
  for (size_t i = 0; i < probe->node_count; i++)
    if (probe->nodes[i].buffer)
      munmap(probe->nodes[i].buffer, BUFFER_BYTES);
  probe->node_count = 0;
  probe->known_cpus = (struct cpu_list){0};
}

void probe_destroy(struct probe *probe) {
  if (!probe)
    return;
  forget_nodes(probe);
  free(probe->nodes);
  free(probe);
}

const struct diagnosis *probe_diagnosis(const struct probe *probe) {
  return &probe->diagnosis;
}

static int list_nodes(struct probe *probe, const struct cpu_list *cpus) {
  struct cpu_list numbers = {0};
  forget_nodes(probe);
  int error = numa_nodes(&numbers);
  bool numa = error != -ENOENT;
  if (!numa)
    cpu_list_add(&numbers, 0);
  else if (error < 0)
    return error;
  cpu_list_for_each (number, &numbers) {
    struct node node = {.number = number, .cpus = *cpus};
    if (numa && (error = numa_node_cpus(number, &node.cpus)) < 0)
      return error;
    cpu_list_intersect(&node.cpus, cpus);
    if (array_reserve(&probe->nodes, &probe->node_capacity, probe->node_count + 1, sizeof node) < 0)
      return -ENOMEM;
    probe->nodes[probe->node_count++] = node;
  }
  probe->known_cpus = *cpus;
  return 0;
}

static int allocate_buffer(struct node *node, bool only_node) {
  uint64_t *buffer =
      mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer == MAP_FAILED)
    return negative_errno();
  /* Preferred, not bound: binding to a full node would summon the OOM killer. The kernel's node
   * masks are at most a page long, and it counts one bit more than it reads. */
  struct cpu_list mask = {0};
  cpu_list_add(&mask, node->number);
  int placed = node->number;
  bool failed = !only_node && syscall(SYS_mbind, buffer, BUFFER_BYTES, MPOL_PREFERRED, mask.bits,
                                      node->number + 2, 0) < 0;
  /* Distinct contents keep a hypervisor from merging the pages. */
  for (size_t i = 0; i < BUFFER_BYTES / sizeof *buffer; i += LINE_BYTES / sizeof *buffer)
    buffer[i] = i;
  failed = failed || (!only_node && syscall(SYS_get_mempolicy, &placed, NULL, 0, buffer,
                                            MPOL_F_NODE | MPOL_F_ADDR) < 0);
  if (failed || placed != node->number) {
    int error = failed ? negative_errno() : -ENOMEM;
    munmap(buffer, BUFFER_BYTES);
    return error;
  }
  madvise(buffer, BUFFER_BYTES, MADV_DONTFORK);
  node->buffer = buffer;
  return 0;
}

static int compare_ticks(const void *a, const void *b) {
  uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
  return (left > right) - (left < right);
}

static uint64_t median(uint64_t *ticks, size_t count) {
  qsort(ticks, count, sizeof *ticks, compare_ticks);
  return ticks[count / 2];
}

/* The cost of the timer and the fences, which every reading includes. */
static uint64_t time_hit(const uint64_t *buffer) {
  uint64_t ticks[HITS_PER_ROUND];
  for (size_t i = 0; i < HITS_PER_ROUND; i++)
    ticks[i] = load_timer_time(buffer);
  return median(ticks, HITS_PER_ROUND);
}

static uint64_t time_miss(struct probe *probe, const uint64_t *buffer) {
  size_t index = hash_u64(probe->lines_picked++) % (BUFFER_BYTES / LINE_BYTES);
  const volatile uint64_t *line = buffer + index * (LINE_BYTES / sizeof *buffer);
  (void)*line; /* brings in the TLB entry, so that no page walk is timed */
  load_timer_flush(line);
  return load_timer_time(line);
}

bool probe_timer_suffices(uint64_t *readings, size_t count, double ns_per_tick, double hit_ns,
                          double miss_ns, struct diagnosis *why) {
  /* A timer can count in nanoseconds and still move only every forty. */
  qsort(readings, count, sizeof *readings, compare_ticks);
  double step_ns = INFINITY;
  for (size_t i = 1; i < count; i++)
    if (readings[i] != readings[i - 1])
      step_ns = fmin(step_ns, (double)(readings[i] - readings[i - 1]) * ns_per_tick);
  if (step_ns > COARSEST_STEP_NS) {
    diagnosis_set(why, SIGNAL_UNSUPPORTED,
                  "the CPU's timer moves in steps above %d ns, too coarse to time one load",
                  COARSEST_STEP_NS);
    return false;
  }
  if (miss_ns - hit_ns < LEAST_MISS_NS) {
    diagnosis_set(why, SIGNAL_UNSUPPORTED,
                  "a flushed line loads as fast as a cached one, as it does under emulation");
    return false;
  }
  return true;
}

static bool check_timer(struct probe *probe, const uint64_t *buffer, double ns_per_tick) {
  uint64_t readings[CHECK_READINGS];
  for (size_t i = 0; i < CHECK_READINGS; i++)
    readings[i] = time_miss(probe, buffer);
  double miss_ns = (double)median(readings, CHECK_READINGS) * ns_per_tick;
  double hit_ns = (double)time_hit(buffer) * ns_per_tick;
  for (size_t i = 0; i < CHECK_READINGS; i++) {
    uint64_t start = load_timer_ticks();
    for (volatile size_t spins = 0; spins < i; spins++)
      continue;
    readings[i] = load_timer_ticks() - start;
  }
  return probe_timer_suffices(readings, CHECK_READINGS, ns_per_tick, hit_ns, miss_ns,
                              &probe->diagnosis);
}

static void measure(struct probe *probe, const struct node *node, double ns_per_tick,
                    struct latencies *into) {
  char name[32];
  snprintf(name, sizeof name, "local-node-%d", node->number);
  struct histogram *histogram = latencies_get(into, LATENCY_PROBE, name, (struct scope){0});
  if (!histogram) {
    drops_add(DROP_LATENCY_SAMPLES, LOADS_PER_ROUND);
    return;
  }
  uint64_t ticks[LOADS_PER_ROUND], hit = time_hit(node->buffer);
  for (size_t i = 0; i < LOADS_PER_ROUND; i++)
    ticks[i] = time_miss(probe, node->buffer);
  for (size_t i = 0; i < LOADS_PER_ROUND; i++) {
    double ns = ticks[i] > hit ? (double)(ticks[i] - hit) * ns_per_tick : 0;
    if (ns <= INTERRUPTED_NS)
      histogram_add(histogram, (uint64_t)lround(ns), 1);
  }
}

/* A cpu_list has the layout of the kernel's affinity masks. */
static int set_affinity(const struct cpu_list *cpus) {
  return sched_setaffinity(0, sizeof cpus->bits, (const cpu_set_t *)cpus->bits) < 0 ? -errno : 0;
}

/* Returns 1 when it measured, and 0 when the node is out of our reach or the timer unfit. */
static int visit(struct probe *probe, struct node *node, const struct cpu_list *affinity,
                 double ns_per_tick, struct latencies *into) {
  struct cpu_list reachable = node->cpus;
  cpu_list_intersect(&reachable, affinity);
  if (!cpu_list_count(&reachable))
    return 0;
  bool must_move = memcmp(&reachable, affinity, sizeof reachable) != 0;
  int result = must_move ? set_affinity(&reachable) : 0;
  if (result == 0 && !node->buffer)
    result = allocate_buffer(node, probe->node_count == 1);
  if (result == 0 && !probe->timer_checked)
    probe->timer_checked = check_timer(probe, node->buffer, ns_per_tick);
  if (result == 0 && probe->timer_checked) {
    measure(probe, node, ns_per_tick, into);
    result = 1;
  }
  if (must_move)
    set_affinity(affinity);
  return result;
}

void probe_run(struct probe *probe, const struct cpu_list *cpus, struct latencies *into) {
  if (probe->diagnosis.state == SIGNAL_UNSUPPORTED)
    return;
  struct cpu_list affinity;
  int error =
      sched_getaffinity(0, sizeof affinity.bits, (cpu_set_t *)affinity.bits) < 0 ? -errno : 0;
  if (error == 0 && memcmp(cpus, &probe->known_cpus, sizeof *cpus) != 0)
    error = list_nodes(probe, cpus);
  size_t reachable_nodes = error == 0 ? probe->node_count : 0;
  double ns_per_tick = measure_ns_per_tick(probe);
  int measured = 0;
  for (size_t i = 0; i < reachable_nodes; i++) {
    int result = visit(probe, &probe->nodes[i], &affinity, ns_per_tick, into);
    if (probe->diagnosis.state == SIGNAL_UNSUPPORTED) {
      forget_nodes(probe);
      return;
    }
    if (result < 0)
      error = result;
    measured += result > 0;
  }

  if (measured) {
    diagnosis_set(&probe->diagnosis, SIGNAL_WORKING,
                  "timing uncached loads on %d of %zu NUMA nodes", measured, probe->node_count);
  } else if (error < 0) {
    diagnosis_set(&probe->diagnosis, SIGNAL_BROKEN,
                  "cannot reach a NUMA node's CPUs and memory: %s", strerror(-error));
    diagnosis_set_remedy(&probe->diagnosis, "allow sched_setaffinity, mbind and get_mempolicy");
  } else {
    diagnosis_set(&probe->diagnosis, SIGNAL_BROKEN, "this process may run on none of the Cpus");
    diagnosis_set_remedy(&probe->diagnosis, "widen Cpus or collectd's CPU affinity");
  }
}
