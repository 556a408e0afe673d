/* The memory controllers that we know, and the PMUs by which sysfs shows them. */
#pragma once

#include "bandwidth/results.h"
#include "kernel/cpu_id.h"
#include "kernel/cpus.h"

#define CONTROLLER_EVENTS_MAX 4
/* Each event counts CAS commands, and each of those moves one cache line. */
#define BYTES_PER_CAS 64

struct controller_kind {
  const char *cpus; /* an extended glob over the signature */
  const char *pmu;  /* its name in sysfs, less the number */
  const char *module;
  size_t event_count;
  struct controller_event {
    enum direction direction;
    uint64_t config;
  } events[CONTROLLER_EVENTS_MAX];
};

/* One channel. On Intel it stands for that channel of every socket, and on AMD of one. */
struct controller_pmu {
  uint32_t type;
  struct cpu_list cpus; /* the one that counts for each socket */
};

/* NULL for a CPU whose controllers we do not know. */
const struct controller_kind *controller_kind_of(const struct cpu_id *cpu);

/* Stops at the first negative result, and returns it. */
typedef int controller_visitor(const struct controller_pmu *pmu, void *context);
int controllers_visit(const struct controller_kind *kind, controller_visitor *visit, void *context);

bool controllers_are_absent(const struct controller_kind *kind);
