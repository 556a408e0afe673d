#include "kernel/cpu_time.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "kernel/cpus.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

/* The columns of proc_stat(5). Guests' time is part of USER and NICE. */
enum column { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, COLUMN_COUNT };

static int add_line(struct cpu_times *times, char *line, double tick_ns) {
  size_t cpu = strtoul(line, &line, 10);
  if (cpu >= CPUS_MAX)
    return 0;
  if (array_reserve(&times->busy_ns, &times->capacity, cpu + 1, sizeof *times->busy_ns) < 0)
    return -ENOMEM;
  while (times->count <= cpu)
    times->busy_ns[times->count++] = NAN;
  uint64_t busy = 0;
  for (enum column column = 0; column < COLUMN_COUNT; column++) {
    uint64_t ticks = strtoull(line, &line, 10);
    if (column != IDLE && column != IOWAIT)
      busy += ticks;
  }
  times->busy_ns[cpu] = (double)busy * tick_ns;
  return 0;
}

int cpu_times_read(struct cpu_times *times) {
  CLEANUP_FREE char *text = NULL;
  double tick_ns = (double)NS_PER_S / (double)sysconf(_SC_CLK_TCK);
  times->count = 0;
  int error = file_read("/proc/stat", 16 * MIB, &text, NULL);
  for (char *rest = text, *line; error == 0 && (line = strsep(&rest, "\n"));)
    if (starts_with(line, "cpu") && isdigit((unsigned char)line[3]))
      error = add_line(times, line + 3, tick_ns);
  if (error < 0)
    times->count = 0;
  return error;
}

void cpu_times_deinit(struct cpu_times *times) {
  free(times->busy_ns);
  *times = (struct cpu_times){0};
}

double cpu_times_busy_ns(const struct cpu_times *times, int cpu) {
  return (size_t)cpu < times->count ? times->busy_ns[cpu] : NAN;
}
