/* /proc/stat, so that the kernel's idea of how busy each CPU is agrees with its counters. */
#include "sim.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void cpu_time_account(void) {
  uint64_t now = now_ns();
  for (int number = 0; number < machine.cpu_count; number++) {
    struct cpu *cpu = &machine.cpus[number];
    double elapsed_ns = cpu->online ? (double)(now - cpu->accounted_ns) : 0;
    double busy = rule_value(RULE_BUSY, &(struct event){.cpu = number}, 1);
    cpu->busy_ns += elapsed_ns * busy;
    cpu->idle_ns += elapsed_ns * (1 - busy);
    cpu->accounted_ns = now;
  }
}

static void print_times(int fd, double busy_ns, double idle_ns) {
  double ticks_per_ns = (double)sysconf(_SC_CLK_TCK) / NS_PER_S;
  dprintf(fd, " %.0f 0 0 %.0f 0 0 0 0 0 0\n", busy_ns * ticks_per_ns, idle_ns * ticks_per_ns);
}

int cpu_time_open(void) {
  int fd = memfd_create("stat", MFD_CLOEXEC);
  if (fd < 0)
    return -errno;
  cpu_time_account();
  double busy_ns = 0, idle_ns = 0;
  for (int cpu = 0; cpu < machine.cpu_count; cpu++) {
    busy_ns += machine.cpus[cpu].busy_ns;
    idle_ns += machine.cpus[cpu].idle_ns;
  }
  dprintf(fd, "cpu ");
  print_times(fd, busy_ns, idle_ns);
  for (int cpu = 0; cpu < machine.cpu_count; cpu++) {
    if (machine.cpus[cpu].online) {
      dprintf(fd, "cpu%d", cpu);
      print_times(fd, machine.cpus[cpu].busy_ns, machine.cpus[cpu].idle_ns);
    }
  }
  dprintf(fd, "intr 0\n");
  lseek(fd, 0, SEEK_SET);
  return fd;
}
