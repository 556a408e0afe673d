/* The core PMUs, as sysfs shows them. A hybrid CPU has one for each kind of core. */
#pragma once

#include "kernel/perf.h"

#define PMU_DEVICES "/sys/bus/event_source/devices"
#define PMUS_MAX 4
#define PMU_ROTATION_FILE "perf_event_mux_interval_ms"

struct pmu {
  char name[32];
  char directory[256];
  uint32_t type;
};

/* Lists the core PMUs in `devices`, Intel's P-cores first, and returns how many there are. */
int pmus_find(const char *devices, struct pmu ret[PMUS_MAX]);
/* The kernel lists online CPUs only, so ask again after hotplug. */
bool pmu_has_cpu(const struct pmu *pmu, int cpu);
bool pmu_is_efficiency_core(const struct pmu *pmu);
/* The highest precise_ip, or -1 when the kernel does not say. */
int pmu_max_precise(const struct pmu *pmu);
/* How often the kernel rotates groups that do not fit together, or -1 when it does not say. */
int pmu_rotation_interval_ms(const struct pmu *pmu);

bool pmu_has_event(const struct pmu *pmu, const char *name);
/* Encodes a list such as "event=0x9c,umask=1", in which a term may also be an event that the PMU
 * names. -ENOENT for a term that it lacks, -EINVAL for a value that does not fit. */
int pmu_encode(const struct pmu *pmu, const char *terms, struct event_code *ret);
