#include "unit.h"

#include "latency/loads.h"
#include "latency/probe.h"

#include <string.h>

#define LOAD PERF_MEM_S(OP, LOAD)
#define HIT(level) (LOAD | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, level))
#define HITM PERF_MEM_S(SNOOP, HITM)

static bool decode(uint64_t fields, uint64_t weight, uint64_t source, struct load *ret) {
  return load_decode(&(struct sample){.fields = fields, .latency = weight, .data_source = source},
                     ret);
}

UNIT_TEST(the_older_level_bits_name_the_source) {
  const struct {
    uint64_t source;
    const char *name;
  } cases[] = {
      {HIT(L1), "l1"},
      {HIT(LFB), "lfb"},
      {HIT(L2), "l2"},
      {HIT(L3), "l3"},
      {HIT(L3) | HITM, "hitm"},
      {HIT(LOC_RAM), "dram"},
      {HIT(REM_RAM1), "remote_dram"},
      {HIT(REM_RAM2) | PERF_MEM_S(LVLNUM, NA), "remote_dram"},
      {HIT(REM_CCE1), "remote_cache"},
      {HIT(REM_CCE2) | HITM, "remote_hitm"},
      {HIT(IO), "other"},
      {LOAD | PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVL, L3), "other"},
      {LOAD | (uint64_t)9 << PERF_MEM_LVLNUM_SHIFT, "cxl"},
      {0, "other"},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
    struct load load;
    assert_true(decode(PERF_SAMPLE_WEIGHT, 40, cases[i].source, &load));
    assert_string_equal(load.source, cases[i].name);
  }
}

UNIT_TEST(the_whole_latency_is_taken_from_whichever_field_has_it) {
  struct load load;
  assert_true(decode(PERF_SAMPLE_WEIGHT_STRUCT, 70, HIT(L1), &load));
  assert_int_equal(load.cycles, 70);
  assert_int_equal(load.cache_cycles, 0);
  /* Granite Rapids adds the retire latency on top. */
  assert_true(decode(PERF_SAMPLE_WEIGHT_STRUCT, UINT64_C(9) << 48 | UINT64_C(85) << 32 | 5, HIT(L1),
                     &load));
  assert_int_equal(load.cycles, 85);
  assert_int_equal(load.cache_cycles, 5);
}

UNIT_TEST(stores_and_weightless_samples_are_no_loads) {
  struct load load;
  assert_false(decode(PERF_SAMPLE_WEIGHT_STRUCT, 0, HIT(L1), &load));
  assert_false(decode(PERF_SAMPLE_WEIGHT_STRUCT, UINT64_C(9) << 48, HIT(L1), &load));
  assert_false(decode(PERF_SAMPLE_WEIGHT, 40, PERF_MEM_S(OP, STORE), &load));
}

static bool timer_suffices(uint64_t step_ticks, double ns_per_tick, double miss_ns,
                           struct diagnosis *why) {
  uint64_t readings[100];
  for (size_t i = 0; i < ARRAY_LENGTH(readings); i++)
    readings[i] = (100 - i) / 3 * step_ticks;
  return probe_timer_suffices(readings, ARRAY_LENGTH(readings), ns_per_tick, 30, miss_ns, why);
}

UNIT_TEST(the_probe_refuses_a_coarse_timer_and_an_emulated_cache) {
  struct diagnosis why;
  assert_true(timer_suffices(25, 0.4, 150, &why));
  assert_false(timer_suffices(1, 40, 150, &why));
  assert_non_null(strstr(why.reason, "too coarse"));
  assert_false(timer_suffices(40, 1, 150, &why));
  assert_false(timer_suffices(0, 1, 150, &why));
  assert_false(timer_suffices(1, 0.4, 32, &why));
  assert_non_null(strstr(why.reason, "emulation"));
  assert_int_equal(why.state, FEATURE_UNSUPPORTED);
}

UNIT_MAIN(cmocka_unit_test(the_older_level_bits_name_the_source),
          cmocka_unit_test(the_whole_latency_is_taken_from_whichever_field_has_it),
          cmocka_unit_test(stores_and_weightless_samples_are_no_loads),
          cmocka_unit_test(the_probe_refuses_a_coarse_timer_and_an_emulated_cache))
