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
#define BATCH_LINES 8
#define HITS_PER_ROUND 15
#define CHECK_READINGS 256
/* A reading this long was interrupted; no memory is that slow. */
#define INTERRUPTED_NS 16384
#define COARSEST_STEP_NS 20
#define LEAST_MISS_NS 10

struct numa_node {
  int number;
  struct cpu_list cpus;
  uint64_t *buffer; /* NULL until the node is first visited */
};

struct probe {
  struct numa_node *nodes;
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
  uint64_t since_ns = probe->epoch_ns;
  uint64_t since_ticks = probe->epoch_ticks;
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
    struct numa_node node = {.number = number, .cpus = *cpus};
    error = numa ? numa_node_cpus(number, &node.cpus) : 0;
    if (error < 0)
      return error;
    cpu_list_intersect(&node.cpus, cpus);
    if (array_reserve(&probe->nodes, &probe->node_capacity, probe->node_count + 1, sizeof node) < 0)
      return -ENOMEM;
    probe->nodes[probe->node_count++] = node;
  }
  probe->known_cpus = *cpus;
  return 0;
}

/* Distinct contents keep a hypervisor from merging the pages. */
static void fill_buffer(uint64_t *buffer) {
  for (size_t i = 0; i < BUFFER_BYTES / sizeof *buffer; i += LINE_BYTES / sizeof *buffer)
    buffer[i] = i;
}

static int fill_buffer_on_node(uint64_t *buffer, int node) {
  /* Preferred, not bound: binding to a full node would summon the OOM killer. The kernel's node
   * masks are at most a page long, and it counts one bit more than it reads. */
  struct cpu_list mask = {0};
  cpu_list_add(&mask, node);
  if (syscall(SYS_mbind, buffer, BUFFER_BYTES, MPOL_PREFERRED, mask.bits, node + 2, 0) < 0)
    return negative_errno();
  fill_buffer(buffer);
  int placed = node;
  if (syscall(SYS_get_mempolicy, &placed, NULL, 0, buffer, MPOL_F_NODE | MPOL_F_ADDR) < 0)
    return negative_errno();
  return placed == node ? 0 : -ENOMEM;
}

static int allocate_buffer(struct numa_node *node, bool only_node) {
  uint64_t *buffer =
      mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer == MAP_FAILED)
    return negative_errno();
  int error = 0;
  if (only_node)
    fill_buffer(buffer);
  else
    error = fill_buffer_on_node(buffer, node->number);
  if (error < 0) {
    munmap(buffer, BUFFER_BYTES);
    return error;
  }
  madvise(buffer, BUFFER_BYTES, MADV_DONTFORK);
  node->buffer = buffer;
  return 0;
}

static int compare_ticks(const void *a, const void *b) {
  uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
  if (left == right)
    return 0;
  return left < right ? -1 : 1;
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

/* Preparing a line costs more than timing it, unless several are prepared at once. Each comes from
 * its own part of the buffer, so that timing one cannot bring in another. */
static void time_batch(struct probe *probe, const uint64_t *buffer, uint64_t *ret_ticks) {
  const size_t part_lines = BUFFER_BYTES / LINE_BYTES / BATCH_LINES;
  const volatile uint64_t *lines[BATCH_LINES];
  for (size_t i = 0; i < BATCH_LINES; i++) {
    size_t index = i * part_lines + hash_u64(probe->lines_picked++) % part_lines;
    lines[i] = buffer + index * (LINE_BYTES / sizeof *buffer);
    (void)*lines[i]; /* brings in the TLB entry, so that no page walk is timed */
  }
  for (size_t i = 0; i < BATCH_LINES; i++)
    load_timer_flush(lines[i]);
  load_timer_await_flushes();
  for (size_t i = 0; i < BATCH_LINES; i++)
    ret_ticks[i] = load_timer_time(lines[i]);
}

/* `count` is a multiple of BATCH_LINES. */
static void time_misses(struct probe *probe, const uint64_t *buffer, uint64_t *ret_ticks,
                        size_t count) {
  for (size_t i = 0; i < count; i += BATCH_LINES)
    time_batch(probe, buffer, &ret_ticks[i]);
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
    diagnosis_set(why, FEATURE_UNSUPPORTED,
                  "the CPU's timer moves in steps above %d ns, too coarse to time one load",
                  COARSEST_STEP_NS);
    return false;
  }
  if (miss_ns - hit_ns < LEAST_MISS_NS) {
    diagnosis_set(why, FEATURE_UNSUPPORTED,
                  "a flushed line loads as fast as a cached one, as it does under emulation");
    return false;
  }
  return true;
}

static bool check_timer(struct probe *probe, const uint64_t *buffer, double ns_per_tick) {
  uint64_t readings[CHECK_READINGS];
  time_misses(probe, buffer, readings, CHECK_READINGS);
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

static void measure(struct probe *probe, const struct numa_node *node, double ns_per_tick,
                    struct latencies *into) {
  char name[32];
  snprintf(name, sizeof name, "local-node-%d", node->number);
  struct histogram *histogram = latencies_get(into, LATENCY_PROBE, name, (struct scope){0});
  if (!histogram) {
    drops_add(DROP_LATENCY_SAMPLES, LOADS_PER_ROUND);
    return;
  }
  uint64_t hit = time_hit(node->buffer);
  uint64_t ticks[LOADS_PER_ROUND];
  time_misses(probe, node->buffer, ticks, LOADS_PER_ROUND);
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

static int get_affinity(struct cpu_list *ret) {
  return sched_getaffinity(0, sizeof ret->bits, (cpu_set_t *)ret->bits) < 0 ? -errno : 0;
}

/* Call on one of the node's CPUs. An unfit timer is no error, and shows in the diagnosis. */
static int measure_local_node(struct probe *probe, struct numa_node *node, double ns_per_tick,
                              struct latencies *into) {
  if (!node->buffer) {
    int error = allocate_buffer(node, probe->node_count == 1);
    if (!node->buffer)
      return error;
  }
  if (!probe->timer_checked)
    probe->timer_checked = check_timer(probe, node->buffer, ns_per_tick);
  if (probe->timer_checked)
    measure(probe, node, ns_per_tick, into);
  return 0;
}

/* `reachable` is the part of the thread's `affinity` that belongs to the node. */
static int measure_node(struct probe *probe, struct numa_node *node,
                        const struct cpu_list *reachable, const struct cpu_list *affinity,
                        double ns_per_tick, struct latencies *into) {
  if (cpu_list_equal(reachable, affinity))
    return measure_local_node(probe, node, ns_per_tick, into);
  int error = set_affinity(reachable);
  if (error == 0)
    error = measure_local_node(probe, node, ns_per_tick, into);
  set_affinity(affinity);
  return error;
}

void probe_run(struct probe *probe, const struct cpu_list *cpus, struct latencies *into) {
  if (probe->diagnosis.state == FEATURE_UNSUPPORTED)
    return;
  struct cpu_list affinity;
  int error = get_affinity(&affinity);
  if (error == 0 && !cpu_list_equal(cpus, &probe->known_cpus))
    error = list_nodes(probe, cpus);
  size_t listed_nodes = error == 0 ? probe->node_count : 0;
  double ns_per_tick = measure_ns_per_tick(probe);
  int measured = 0;
  for (size_t i = 0; i < listed_nodes; i++) {
    struct numa_node *node = &probe->nodes[i];
    struct cpu_list reachable = node->cpus;
    cpu_list_intersect(&reachable, &affinity);
    if (cpu_list_count(&reachable) == 0)
      continue;
    int node_error = measure_node(probe, node, &reachable, &affinity, ns_per_tick, into);
    if (probe->diagnosis.state == FEATURE_UNSUPPORTED) {
      forget_nodes(probe);
      return;
    }
    if (node_error < 0)
      error = node_error;
    else
      measured++;
  }

  if (measured) {
    diagnosis_set(&probe->diagnosis, FEATURE_WORKING,
                  "timing uncached loads on %d of %zu NUMA nodes", measured, probe->node_count);
  } else if (error < 0) {
    diagnosis_set(&probe->diagnosis, FEATURE_BROKEN,
                  "cannot reach a NUMA node's CPUs and memory: %s", strerror(-error));
    diagnosis_set_remedy(&probe->diagnosis, "allow sched_setaffinity, mbind and get_mempolicy");
  } else {
    diagnosis_set(&probe->diagnosis, FEATURE_BROKEN, "this process may run on none of the Cpus");
    diagnosis_set_remedy(&probe->diagnosis, "widen Cpus or collectd's CPU affinity");
  }
}
