#include "base/drops.h"
#include "output/series/scopes.h"
#include "series_fixture.h"

static const struct scope all = {SCOPE_ALL, 0, NULL}, socket_one = {SCOPE_SOCKET, 1, NULL};

UNIT_TEST(what_is_unknown_is_not_sent) {
  FIXTURE(fixture);
  fixture.health.features[FEATURE_COUNTERS].state = FEATURE_WORKING;
  fixture.health.features[FEATURE_MEMLOADS].state = FEATURE_BROKEN;
  fixture.health.features[FEATURE_TOPDOWN].state = FEATURE_UNSUPPORTED;
  fixture.health.file_wait_seconds = 3;
  add_counter(&fixture, (struct counter_value){all, COUNTER_METRIC, "ratio", INFINITY, 0});
  end_interval(&fixture);
  assert_sent(&fixture, "health/all/gauge/counters", 1);
  assert_sent(&fixture, "health/all/gauge/memloads", 0);
  assert_sent(&fixture, "health/all/gauge/file_wait_seconds", 3);
  assert_sent(&fixture, "health/all/gauge/series", DROP_COUNT + 4);
  assert_int_equal(fixture.sent.count, DROP_COUNT + 4);
}

UNIT_TEST(high_percentiles_wait_for_enough_samples) {
  static const struct {
    uint64_t samples;
    size_t values;
  } cases[] = {{1, 3}, {99, 3}, {100, 4}, {999, 4}, {1000, 5}};
  FIXTURE(fixture);
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
    add_latencies(&fixture, LATENCY_MEMLOAD, "l3", all, 60, cases[i].samples, 10007);
    add_latencies(&fixture, LATENCY_MEMLOAD_CACHE, "l3", all, 40, cases[i].samples, 10007);
    add_latencies(&fixture, LATENCY_PROBE, "local-node-0", all, 50, cases[i].samples, 1);
    end_interval(&fixture);
    assert_int_equal(count_sent(&fixture, "memload/l3-all/latency/", NULL), 2 * cases[i].values);
    assert_int_equal(count_sent(&fixture, "probe/local-node-0/latency/", NULL),
                     SMALLER(cases[i].values, 4));
    assert_sent(&fixture, "memload/l3-all/latency/p50_cycles", 60);
    assert_sent(&fixture, "memload/l3-all/latency/cache_p50_cycles", 40);
    assert_sent(&fixture, "memload/l3-all/count/samples", (double)cases[i].samples);
    assert_absent(&fixture, "probe/local-node-0/count/slow_samples");
  }
}

UNIT_TEST(buckets_are_inclusive_weighted_and_cumulative) {
  FIXTURE(fixture);
  fixture.health.features[FEATURE_MEMLOADS].state = FEATURE_WORKING;
  for (int round = 1; round <= 2; round++) {
    add_latencies(&fixture, LATENCY_MEMLOAD, "dram", all, 384, 2, 10);
    add_latencies(&fixture, LATENCY_MEMLOAD, "dram", all, 385, 1, 100);
    add_latencies(&fixture, LATENCY_MEMLOAD, "dram", all, 16385, 1, 1000)->slow_samples = 1;
    end_interval(&fixture);
    assert_int_equal(count_sent(&fixture, "memload/dram-all/bucket/", NULL), 24);
    assert_sent(&fixture, "memload/dram-all/bucket/000008", 0);
    assert_sent(&fixture, "memload/dram-all/bucket/000384", 20);
    assert_sent(&fixture, "memload/dram-all/bucket/000512", 100);
    assert_sent(&fixture, "memload/dram-all/bucket/inf", 1000);
    assert_sent(&fixture, "memload/dram-all/count/slow_samples", 1);
    assert_sent(&fixture, "memload_hist/dram-all/derive/016384", round * 120);
    assert_sent(&fixture, "memload_hist/dram-all/total_values/sum",
                round * (384 * 20 + 385 * 100 + 16385 * 1000));
  }
  end_interval(&fixture);
  assert_sent(&fixture, "memload_hist/dram-all/derive/inf", 2240);
  assert_sent(&fixture, "memload/dram-all/bucket/inf", 0);
  assert_absent(&fixture, "memload/dram-all/latency");
}

UNIT_TEST(buckets_match_a_plain_count_of_random_tasks) {
  uint64_t seed = 5, up_to[37] = {0};
  FIXTURE(fixture);
  for (int round = 0; round < 10; round++) {
    for (int i = 0; i < 500; i++) {
      uint64_t value = (UINT64_C(1) << unit_random(&seed) % 42) + unit_random(&seed) % 3 - 1;
      add_latencies(&fixture, LATENCY_TASK, "other", all, value, 1, 1);
      for (unsigned power = 7; power <= 36; power++)
        up_to[power] += value <= UINT64_C(1) << power;
    }
    end_interval(&fixture);
    for (unsigned power = 7; power <= 36; power++) {
      char key[64];
      snprintf(key, sizeof key, "task_hist/other-all/derive/%012llu", 1ULL << power);
      assert_sent(&fixture, key, (double)up_to[power]);
    }
  }
  assert_sent(&fixture, "task_hist/other-all/derive/inf", 5000);
  assert_int_equal(count_sent(&fixture, "task_hist/", NULL), 32);
}

UNIT_TEST(cumulative_values_restart_together_before_they_overflow) {
  FIXTURE(fixture);
  int restarts = 0;
  double previous = 0;
  for (int round = 0; round < 40; round++) {
    add_latencies(&fixture, LATENCY_TASK, "other", all, 256, 1, UINT64_C(1) << 50);
    end_interval(&fixture);
    double weight;
    count_sent(&fixture, "task_hist/other-all/derive/inf", &weight);
    assert_sent(&fixture, "task_hist/other-all/total_values/sum", 256 * weight);
    assert_true(256 * weight < 0x1p62 && (weight > previous || weight == 0));
    restarts += weight == 0;
    previous = weight;
  }
  assert_int_equal(restarts, 2);
}

UNIT_TEST(lesser_sources_have_neither_buckets_nor_scopes) {
  FIXTURE(fixture);
  add_latencies(&fixture, LATENCY_MEMLOAD, "l2", all, 40, 1, 1);
  add_latencies(&fixture, LATENCY_TASK_MEMLOAD, "query", all, 40, 1, 1);
  add_latencies(&fixture, LATENCY_MEMLOAD, "l2", socket_one, 40, 1, 1);
  add_latencies(&fixture, LATENCY_MEMLOAD, "dram", socket_one, 40, 1, 1);
  end_interval(&fixture);
  assert_sent(&fixture, "memload/l2-all/count/samples", 1);
  assert_sent(&fixture, "memload/dram-socket-1/count/samples", 1);
  assert_int_equal(count_sent(&fixture, "memload", NULL), 10);
  assert_int_equal(fixture.sent.count, 10 + DROP_COUNT + 1);
}

UNIT_TEST(slow_samples_go_on_while_the_feature_works) {
  FIXTURE(fixture);
  fixture.health.features[FEATURE_MEMLOADS].state = FEATURE_WORKING;
  fixture.health.features[FEATURE_TASKS].state = FEATURE_WORKING;
  struct scope db = add_cgroup(&fixture, "db");
  add_latencies(&fixture, LATENCY_TASK, "query", all, 1000, 1, 1)->slow_samples = 1;
  add_latencies(&fixture, LATENCY_TASK, "query", db, 1000, 1, 1)->slow_samples = 1;
  end_interval(&fixture);
  assert_sent(&fixture, "memload/remote_dram-all/count/slow_samples", 0);
  assert_int_equal(count_sent(&fixture, "memload", NULL), 12);
  assert_sent(&fixture, "task/query-cgroup-db/count/slow_samples", 1);

  fixture.cgroups.count = 0;
  end_interval(&fixture);
  assert_sent(&fixture, "task/query-cgroup-db/count/slow_samples", 0);
  fixture.health.features[FEATURE_MEMLOADS].state = FEATURE_BROKEN;
  fixture.now_ns += NS_PER_S * 25 * 3600;
  end_interval(&fixture);
  assert_absent(&fixture, "task/query-cgroup-db");
  assert_absent(&fixture, "memload");
  assert_sent(&fixture, "task/query-all/count/slow_samples", 0);
  end_interval(&fixture);
  assert_absent(&fixture, "task");
}

UNIT_TEST(a_flood_of_tasks_is_bounded_and_keeps_no_load_out) {
  FIXTURE(fixture);
  fixture.health.features[FEATURE_TASKS].state = FEATURE_WORKING;
  uint64_t dropped = drops_total(DROP_LATENCY_SAMPLES);
  for (int i = 0; i < SCOPES_LATENCIES_MAX + 10; i++) {
    char name[32];
    snprintf(name, sizeof name, "t%05d", i);
    add_latencies(&fixture, LATENCY_TASK, name, all, 1000, 1, 1);
  }
  add_latencies(&fixture, LATENCY_MEMLOAD, "dram", all, 300, 1, 1);
  end_interval(&fixture);
  assert_int_equal(drops_total(DROP_LATENCY_SAMPLES) - dropped, 10);
  assert_sent(&fixture, "memload/dram-all/count/samples", 1);
}

static void add_busy_host(struct fixture *fixture) {
  static const char *const cgroups[] = {"a", "b", "c"}, *const names[] = {"ipc", "busy_cpus"};
  struct scope scopes[12] = {all, socket_one};
  fixture->cgroups.count = 0;
  for (int i = 0; i < 3; i++)
    scopes[2 + i] = add_cgroup(fixture, cgroups[i]);
  for (int i = 5; i < 12; i++)
    scopes[i] = (struct scope){.kind = SCOPE_CPU, .number = i};
  for (int i = 11; i >= 0; i--)
    for (size_t name = 0; name < ARRAY_LENGTH(names); name++)
      add_counter(fixture, (struct counter_value){scopes[i], COUNTER_METRIC, names[name], 1, 0});
  for (int i = 0; i < 30; i++) {
    char folded[32];
    snprintf(folded, sizeof folded, "p;f%d", i);
    ADD_STACK(fixture, folded, 10, .cgroup = cgroups[i % 3]);
  }
  add_latencies(fixture, LATENCY_TASK, "query", all, 1000, 1, 1);
}

UNIT_TEST(max_series_sheds_from_the_least_important_up) {
  static const struct {
    const char *prefix;
    size_t whole;
  } ranks[] = {{"metric/socket-", 2}, {"function_self/cpu-all/", 21},    {"task_hist/", 32},
               {"metric/cgroup-", 6}, {"function_self/cpu-cgroup-", 33}, {"metric/cpu-", 14}};
  const size_t never_shed = DROP_COUNT + 1 + 2 + 5,
               everything = never_shed + 2 + 64 + 63 + 9 + 102 + 14;
  for (size_t cap = 1; cap <= everything; cap++) {
    FIXTURE(fixture);
    fixture.options.max_series = cap;
    add_busy_host(&fixture);
    uint64_t dropped = drops_total(DROP_SERIES);
    end_interval(&fixture);
    assert_in_range(fixture.sent.count, LARGER(never_shed, cap - SMALLER(cap, 62)),
                    LARGER(cap, never_shed));
    assert_int_equal(drops_total(DROP_SERIES) > dropped, cap < everything);
    assert_sent(&fixture, "health/all/gauge/series", (double)fixture.sent.count);
    assert_int_equal(count_sent(&fixture, "metric/all/", NULL), 2);
    assert_int_equal(count_sent(&fixture, "metric/", NULL) % 2, 0);
    bool shed = false;
    for (size_t i = 0; i < ARRAY_LENGTH(ranks); i++) {
      size_t count = count_sent(&fixture, ranks[i].prefix, NULL);
      if (shed && count)
        fail_msg("MaxSeries %zu sent %s out of turn", cap, ranks[i].prefix);
      shed |= count < ranks[i].whole;
    }
    assert_int_equal(shed, cap < everything);
  }
}

UNIT_MAIN(cmocka_unit_test(what_is_unknown_is_not_sent),
          cmocka_unit_test(high_percentiles_wait_for_enough_samples),
          cmocka_unit_test(buckets_are_inclusive_weighted_and_cumulative),
          cmocka_unit_test(buckets_match_a_plain_count_of_random_tasks),
          cmocka_unit_test(cumulative_values_restart_together_before_they_overflow),
          cmocka_unit_test(lesser_sources_have_neither_buckets_nor_scopes),
          cmocka_unit_test(slow_samples_go_on_while_the_feature_works),
          cmocka_unit_test(a_flood_of_tasks_is_bounded_and_keeps_no_load_out),
          cmocka_unit_test(max_series_sheds_from_the_least_important_up))
