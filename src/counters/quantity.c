#include "counters/quantity.h"

const char *const quantity_names[QUANTITY_COUNT] = {
    [QUANTITY_CYCLES] = "unhalted_cycles",
    [QUANTITY_INSTRUCTIONS] = "instructions",
    [QUANTITY_REF_CYCLES] = "ref_cycles",
    [QUANTITY_SLOTS] = "slots",
    [QUANTITY_UOPS_UNDELIVERED] = "uops_undelivered",
    [QUANTITY_METRIC_SLOTS] = "metric_slots",
    [QUANTITY_L3_MISS_CYCLES] = "l3_miss_cycles",
    [QUANTITY_CPU_TIME] = "cpu_time",
    [QUANTITY_CONTEXT_SWITCHES] = "context_switches",
    [QUANTITY_CPU_MIGRATIONS] = "cpu_migrations",
    [QUANTITY_PAGE_FAULTS] = "page_faults",
};

bool quantity_is_basic(enum quantity quantity) {
  return quantity == QUANTITY_CYCLES || quantity == QUANTITY_INSTRUCTIONS ||
         quantity == QUANTITY_SLOTS || quantity == QUANTITY_METRIC_SLOTS;
}

bool quantity_is_software_count(enum quantity quantity) {
  return quantity > QUANTITY_CPU_TIME && quantity <= QUANTITY_PAGE_FAULTS;
}
