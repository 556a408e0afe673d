#include "kernel/cpu_time.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "kernel/cpus.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#define SPAN_NS_MIN (5 * CPU_TIME_STEP_NS)

/* The columns of proc_stat(5). Guests' time is part of USER and NICE. */
enum column { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, COLUMN_COUNT };

static const struct cpu_time unknown = {.busy_ns = NAN, .total_ns = NAN};

static int add_line(struct cpu_times *times, char *line, double tick_ns) {
  size_t cpu = strtoul(line, &line, 10);
  if (cpu >= CPUS_MAX)
    return 0;
  if (array_reserve(&times->items, &times->capacity, cpu + 1, sizeof *times->items) < 0)
    return -ENOMEM;
  while (times->count <= cpu)
    times->items[times->count++] = unknown;
  struct cpu_time time = {0};
  for (enum column column = 0; column < COLUMN_COUNT; column++) {
    double spent_ns = (double)strtoull(line, &line, 10) * tick_ns;
    time.total_ns += spent_ns;
    if (column != IDLE && column != IOWAIT && column != STEAL)
      time.busy_ns += spent_ns;
  }
  times->items[cpu] = time;
  return 0;
}

int cpu_times_read(struct cpu_times *times) {
  CLEANUP_FREE char *text = NULL;
  double tick_ns = (double)NS_PER_S / (double)sysconf(_SC_CLK_TCK);
  times->count = 0;
  int error = file_read("/proc/stat", 16 * MIB, &text, NULL);
  for (char *rest = text; error == 0 && rest;) {
    char *line = strsep(&rest, "\n");
    if (starts_with(line, "cpu") && isdigit((unsigned char)line[3]))
      error = add_line(times, line + 3, tick_ns);
  }
  if (error < 0)
    times->count = 0;
  return error;
}

void cpu_times_deinit(struct cpu_times *times) {
  free(times->items);
  *times = (struct cpu_times){0};
}

struct cpu_time cpu_times_get(const struct cpu_times *times, int cpu) {
  return (size_t)cpu < times->count ? times->items[cpu] : unknown;
}

double cpu_time_busy_share(struct cpu_time now, struct cpu_time before) {
  double span_ns = now.total_ns - before.total_ns;
  if (isnan(span_ns) || span_ns < SPAN_NS_MIN)
    return NAN;
  return fmin(fmax((now.busy_ns - before.busy_ns) / span_ns, 0), 1);
}
