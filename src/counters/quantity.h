/* The formulas of a model that become values. */
#pragma once

#include <stdbool.h>

enum quantity {
  /* Counts. */
  QUANTITY_CYCLES,
  QUANTITY_INSTRUCTIONS,
  QUANTITY_REF_CYCLES,
  QUANTITY_SLOTS, /* before the rest of top-down, because the kernel wants it to lead them */
  QUANTITY_UOPS_UNDELIVERED,
  QUANTITY_CPU_TIME,
  QUANTITY_CONTEXT_SWITCHES,
  QUANTITY_CPU_MIGRATIONS,
  QUANTITY_PAGE_FAULTS,
  /* Fractions of slots: level 1, */
  QUANTITY_FRONTEND_BOUND,
  QUANTITY_BAD_SPECULATION,
  QUANTITY_BACKEND_BOUND,
  QUANTITY_RETIRING,
  QUANTITY_SMT_CONTENTION,
  /* and one part of each of the first four, in the same order. */
  QUANTITY_FETCH_LATENCY,
  QUANTITY_BRANCH_MISPREDICTS,
  QUANTITY_MEMORY_BOUND,
  QUANTITY_HEAVY_OPERATIONS,
  /* Fractions of cycles. */
  QUANTITY_ICACHE,
  QUANTITY_ITLB,
  QUANTITY_BRANCH_RESTEERS,
  QUANTITY_DSB_SWITCHES,
  QUANTITY_LCP,
  QUANTITY_COUNT,

  QUANTITY_LEVEL_1 = QUANTITY_FRONTEND_BOUND,
  QUANTITY_LEVEL_2 = QUANTITY_FETCH_LATENCY,
  QUANTITY_CAUSES = QUANTITY_ICACHE,
};

extern const struct quantity_names {
  const char *own;
  const char *derived; /* at level 1, its count of slots; at level 2, the rest of its parent */
} quantity_names[QUANTITY_COUNT];

bool quantity_is_level_1(enum quantity quantity);
/* Whether level 1 or IPC is made of it. */
bool quantity_is_basic(enum quantity quantity);
/* Whether the kernel counts it by itself, time apart. */
bool quantity_is_software_count(enum quantity quantity);
