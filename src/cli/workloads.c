#include "cli/workloads.h"

#include "base/clock.h"
#include "base/file.h"
#include "cli/sweep.h"
#include "kernel/cpus.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#define RUN_NS (500 * NS_PER_MS)
#define STEPS_PER_ROUND 100000
#define LINE_SIZE 64
/* 4 MiB of jumps: more than any instruction cache, TLB or branch target buffer holds. */
#define CODE_LINES 65536
/* Odd, so that the jumps reach every line; large, so that no prefetcher follows. */
#define CODE_STRIDE 40503
#define DATA_MIN_SIZE (256 * MIB)
#define DATA_MAX_SIZE (2048 * MIB)

/* A sanitizer's checks would change what these loops wait for. */
#define EXACT __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

#if defined(__x86_64__)

static void emit_jump(uint8_t *at, const uint8_t *target) {
  int32_t distance = (int32_t)(target - (at + 5));
  at[0] = 0xe9; /* JMP rel32 */
  memcpy(at + 1, &distance, sizeof distance);
}

static void emit_return(uint8_t *at) {
  at[0] = 0xc3;
}

#else

static void emit_jump(uint8_t *at, const uint8_t *target) {
  uint32_t branch = 0x14000000 | ((uint32_t)((target - at) / 4) & 0x3ffffff); /* B imm26 */
  memcpy(at, &branch, sizeof branch);
}

static void emit_return(uint8_t *at) {
  uint32_t ret = 0xd65f03c0;
  memcpy(at, &ret, sizeof ret);
}

#endif

static uint64_t next_random(uint64_t state) {
  return state * UINT64_C(6364136223846793005) + 1;
}

static void *map(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static EXACT void call_repeatedly(void (*code)(void)) {
  for (uint64_t end_ns = clock_thread_cpu_ns() + RUN_NS; clock_thread_cpu_ns() < end_ns;)
    code();
}

static int jump_through_cold_code(void) {
  size_t size = (size_t)CODE_LINES * LINE_SIZE, line = 0;
  uint8_t *code = map(size);
  if (code == MAP_FAILED)
    return -errno;
  for (size_t i = 1; i < CODE_LINES; i++) {
    size_t next = (line + CODE_STRIDE) % CODE_LINES;
    emit_jump(code + line * LINE_SIZE, code + next * LINE_SIZE);
    line = next;
  }
  emit_return(code + line * LINE_SIZE);
  __builtin___clear_cache((char *)code, (char *)code + size);
  int error = mprotect(code, size, PROT_READ | PROT_EXEC) < 0 ? -errno : 0;
  if (error >= 0)
    call_repeatedly((void (*)(void))code);
  munmap(code, size);
  return error;
}

/* Each address depends on the word loaded before, so no two loads overlap. */
static EXACT void chase(const volatile uint64_t *words, uint64_t count, uint64_t run_ns) {
  uint64_t state = 1;
  for (uint64_t end_ns = clock_thread_cpu_ns() + run_ns; clock_thread_cpu_ns() < end_ns;)
    for (int step = 0; step < STEPS_PER_ROUND; step++)
      state = next_random(state) + words[(state >> 32) * count >> 32];
}

size_t workload_size_beyond_cache(void) {
  char text[32] = "";
  file_read_line(text, sizeof text, "/sys/devices/system/cpu/cpu%d/cache/index3/size",
                 sched_getcpu());
  size_t cache_size = strtoul(text, NULL, 10) * KIB;
  return SMALLER(LARGER(4 * cache_size, DATA_MIN_SIZE), DATA_MAX_SIZE);
}

static int chase_through_memory(void) {
  size_t size = workload_size_beyond_cache();
  uint64_t *words = map(size);
  if (words == MAP_FAILED)
    return -errno;
  madvise(words, size, MADV_HUGEPAGE);
  /* Pages that were never written, or are all alike, would share one that stays in the cache. */
  size_t count = size / sizeof *words;
  for (size_t i = 0; i < count; i += 4 * KIB / sizeof *words)
    words[i] = i + 1;
  /* Those page faults are measured too, so the chase must outweigh them. */
  chase(words, count, LARGER(RUN_NS, 3 * clock_thread_cpu_ns()));
  munmap(words, size);
  return 0;
}

static EXACT int branch_at_random(void) {
  uint64_t state = 1;
  for (uint64_t end_ns = clock_thread_cpu_ns() + RUN_NS; clock_thread_cpu_ns() < end_ns;) {
    for (int step = 0; step < STEPS_PER_ROUND; step++) {
      state = next_random(state);
      /* The compiler cannot turn this into a conditional move. */
      if (state >> 63)
        __asm__ volatile("nop");
    }
  }
  return 0;
}

static int sweep_through_memory(void) {
  struct sweep sweep;
  int error = sweep_init(&sweep, workload_size_beyond_cache());
  if (error < 0)
    return error;
  sweep_read(&sweep);
  sweep_write(&sweep);
  sweep_deinit(&sweep);
  return 0;
}

static const struct {
  const char *name;
  int (*run)(void);
} workloads[WORKLOAD_COUNT] = {
    [WORKLOAD_FRONTEND] = {"frontend", jump_through_cold_code},
    [WORKLOAD_MEMORY] = {"memory", chase_through_memory},
    [WORKLOAD_MISPREDICT] = {"mispredict", branch_at_random},
    [WORKLOAD_BANDWIDTH] = {"bandwidth", sweep_through_memory},
};

const char *workload_name(enum workload workload) {
  return workloads[workload].name;
}

enum workload workload_find(const char *name) {
  enum workload workload = 0;
  while (workload < WORKLOAD_COUNT && strcmp(workloads[workload].name, name) != 0)
    workload++;
  return workload;
}

/* On a hybrid CPU, only the performance cores have top-down. */
static void keep_to_performance_cores(void) {
  struct cpu_list cores;
  if (cpu_list_read("/sys/bus/event_source/devices/cpu_core/cpus", &cores) < 0)
    return;
  cpu_set_t set;
  CPU_ZERO(&set);
  cpu_list_for_each (cpu, &cores)
    CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof set, &set);
}

int workload_run(enum workload workload) {
  keep_to_performance_cores();
  return workloads[workload].run();
}
