/* Turns the name of an event into its code on one PMU. */
#pragma once

#include "counters/model.h"

struct event {
  struct event_code code;
  unsigned precise_ip;
  uint64_t period; /* 0 when none is suggested */
};

/* Everything that gives names to one PMU's events. */
struct pmu_events {
  const struct cpu_id *cpu;
  const struct pmu *pmu; /* NULL for the kernel's own events, which need none */
  bool is_hybrid;
  bool exclude_guest; /* from all its events */
  const struct model *model;
  const struct dictionary *listed; /* from EventList files */
};

/* -ENOENT when that PMU has no such event, -EINVAL with a `problem` when it is written wrongly,
 * or -ENOMEM. */
int event_find(const struct pmu_events *events, const char *text, struct event *ret,
               struct problem *problem);
/* Whether the name is an event on some machine, though perhaps not on this one. */
bool event_exists_elsewhere(const char *text);

struct nearest;
void event_offer_names(const struct pmu_events *events, struct nearest *nearest);
