#include "latency/loads.h"

#include "base/util.h"

#include <string.h>

/* Newer than some supported headers (Linux 6.1). */
#define LEVEL_NUMBER_CXL 0x09

static const char *shared_cache(bool remote, bool modified_elsewhere, const char *local_name) {
  if (remote)
    return modified_elsewhere ? "remote_hitm" : "remote_cache";
  return modified_elsewhere ? "hitm" : local_name;
}

static const char *source_by_number(union perf_mem_data_src source, bool modified_elsewhere) {
  switch (source.mem_lvl_num) {
  case PERF_MEM_LVLNUM_L1:
    return "l1";
  case PERF_MEM_LVLNUM_LFB:
    return "lfb";
  case PERF_MEM_LVLNUM_L2:
    return "l2";
  case PERF_MEM_LVLNUM_L3:
    return shared_cache(source.mem_remote, modified_elsewhere, "l3");
  case PERF_MEM_LVLNUM_L4:
  case PERF_MEM_LVLNUM_ANY_CACHE:
    return shared_cache(source.mem_remote, modified_elsewhere, "other");
  case PERF_MEM_LVLNUM_RAM:
    return source.mem_remote ? "remote_dram" : "dram";
  case PERF_MEM_LVLNUM_PMEM:
    return "pmem";
  case LEVEL_NUMBER_CXL:
    return "cxl";
  default:
    return "other";
  }
}

/* Kernels before 4.14 have only these bits, and later ones still use them for some sources. */
static const char *source_by_bits(uint64_t level, bool modified_elsewhere) {
  if (level & PERF_MEM_LVL_L1)
    return "l1";
  if (level & PERF_MEM_LVL_LFB)
    return "lfb";
  if (level & PERF_MEM_LVL_L2)
    return "l2";
  if (level & (PERF_MEM_LVL_L3 | PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2))
    return shared_cache(!(level & PERF_MEM_LVL_L3), modified_elsewhere, "l3");
  if (level & PERF_MEM_LVL_LOC_RAM)
    return "dram";
  return level & (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2) ? "remote_dram" : "other";
}

static const char *source_name(union perf_mem_data_src source) {
  /* The level then names a cache that the load missed, not the one that served it. */
  if ((source.mem_lvl & (PERF_MEM_LVL_MISS | PERF_MEM_LVL_HIT)) == PERF_MEM_LVL_MISS)
    return "other";
  bool modified_elsewhere = source.mem_snoop & PERF_MEM_SNOOP_HITM;
  if (source.mem_lvl_num == 0 || source.mem_lvl_num == PERF_MEM_LVLNUM_NA)
    return source_by_bits(source.mem_lvl, modified_elsewhere);
  return source_by_number(source, modified_elsewhere);
}

bool load_decode(const struct sample *sample, struct load *ret) {
  union perf_mem_data_src source = {.val = sample->data_source};
  union perf_sample_weight weight = {.full = sample->latency};
  *ret = (struct load){.source = source_name(source), .cycles = weight.full};
  ret->missed_stlb = (source.mem_dtlb & PERF_MEM_TLB_MISS) && (source.mem_dtlb & PERF_MEM_TLB_L2);
  ret->locked = source.mem_lock & PERF_MEM_LOCK_LOCKED;
  /* From Sapphire Rapids on, the second field is the whole latency and the first only the cache's
   * part. Earlier CPUs put the whole in the first and leave the second zero. */
  if (sample->fields & PERF_SAMPLE_WEIGHT_STRUCT) {
    if (weight.var2_w) {
      ret->cycles = weight.var2_w;
      ret->cache_cycles = weight.var1_dw;
    } else {
      ret->cycles = weight.var1_dw;
    }
  }
  bool store = (source.mem_op & (PERF_MEM_OP_STORE | PERF_MEM_OP_LOAD)) == PERF_MEM_OP_STORE;
  return ret->cycles && !store;
}

const char *const main_load_sources[3] = {"all", "dram", "remote_dram"};

bool load_source_is_main(const char *source) {
  for (size_t i = 0; i < ARRAY_LENGTH(main_load_sources); i++)
    if (strcmp(source, main_load_sources[i]) == 0)
      return true;
  return false;
}
