/* The formulas of a model that are counts. Those that are shares are the nodes of tree.h. */
#pragma once

#include <stdbool.h>

enum quantity {
  QUANTITY_CYCLES,
  QUANTITY_INSTRUCTIONS,
  QUANTITY_REF_CYCLES,
  QUANTITY_SLOTS, /* before the rest of top-down, because the kernel wants it to lead them */
  QUANTITY_UOPS_UNDELIVERED,
  QUANTITY_METRIC_SLOTS,   /* what the PMU's own top-down metrics add up to */
  QUANTITY_L3_MISS_CYCLES, /* of one miss: a mean, which does not add up */
  QUANTITY_CPU_TIME,
  QUANTITY_CONTEXT_SWITCHES,
  QUANTITY_CPU_MIGRATIONS,
  QUANTITY_PAGE_FAULTS,
  QUANTITY_COUNT,
};

extern const char *const quantity_names[QUANTITY_COUNT];

/* Whether level 1 or IPC is made of it. */
bool quantity_is_basic(enum quantity quantity);
/* Whether the kernel counts it by itself, time apart. */
bool quantity_is_software_count(enum quantity quantity);
