#include "counters/quantity.h"

const struct quantity_names quantity_names[QUANTITY_COUNT] = {
    [QUANTITY_CYCLES] = {.own = "unhalted_cycles"},
    [QUANTITY_INSTRUCTIONS] = {.own = "instructions"},
    [QUANTITY_REF_CYCLES] = {.own = "ref_cycles"},
    [QUANTITY_SLOTS] = {.own = "slots"},
    [QUANTITY_UOPS_UNDELIVERED] = {.own = "uops_undelivered"},
    [QUANTITY_CPU_TIME] = {.own = "cpu_time"},
    [QUANTITY_CONTEXT_SWITCHES] = {.own = "context_switches"},
    [QUANTITY_CPU_MIGRATIONS] = {.own = "cpu_migrations"},
    [QUANTITY_PAGE_FAULTS] = {.own = "page_faults"},
    [QUANTITY_FRONTEND_BOUND] = {"frontend_bound", "slots_frontend_bound"},
    [QUANTITY_BAD_SPECULATION] = {"bad_speculation", "slots_bad_speculation"},
    [QUANTITY_BACKEND_BOUND] = {"backend_bound", "slots_backend_bound"},
    [QUANTITY_RETIRING] = {"retiring", "slots_retiring"},
    [QUANTITY_SMT_CONTENTION] = {"smt_contention", "slots_smt_contention"},
    [QUANTITY_FETCH_LATENCY] = {"fetch_latency", "fetch_bandwidth"},
    [QUANTITY_BRANCH_MISPREDICTS] = {"branch_mispredicts", "machine_clears"},
    [QUANTITY_MEMORY_BOUND] = {"memory_bound", "core_bound"},
    [QUANTITY_HEAVY_OPERATIONS] = {"heavy_operations", "light_operations"},
    [QUANTITY_ICACHE] = {.own = "icache"},
    [QUANTITY_ITLB] = {.own = "itlb"},
    [QUANTITY_BRANCH_RESTEERS] = {.own = "branch_resteers"},
    [QUANTITY_DSB_SWITCHES] = {.own = "dsb_switches"},
    [QUANTITY_LCP] = {.own = "lcp"},
};

bool quantity_is_level_1(enum quantity quantity) {
  return quantity >= QUANTITY_LEVEL_1 && quantity < QUANTITY_LEVEL_2;
}

bool quantity_is_basic(enum quantity quantity) {
  return quantity == QUANTITY_CYCLES || quantity == QUANTITY_INSTRUCTIONS ||
         quantity == QUANTITY_SLOTS || quantity_is_level_1(quantity);
}

bool quantity_is_software_count(enum quantity quantity) {
  return quantity > QUANTITY_CPU_TIME && quantity <= QUANTITY_PAGE_FAULTS;
}
