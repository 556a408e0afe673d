#include "unit.h"

#include "base/util.h"
#include "latency/histogram.h"

#include <math.h>

#define VALUES 2000

static uint64_t random_latency(uint64_t *seed) {
  return unit_random(seed) >> (24 + unit_random(seed) % 40);
}

static int compare(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) -
         (*(const uint64_t *)a < *(const uint64_t *)b);
}

UNIT_TEST(bins_adjoin_and_each_published_bound_is_an_inclusive_edge) {
  for (size_t bin = 0; bin < HISTOGRAM_BINS - 1; bin++) {
    assert_int_equal(histogram_bin_of(histogram_bin_edge(bin)), bin);
    assert_int_equal(histogram_bin_of(histogram_bin_edge(bin) + 1), bin + 1);
  }
  for (uint64_t power = 8; power <= UINT64_C(1) << 36; power *= 2) {
    assert_int_equal(histogram_bin_edge(histogram_bin_of(power)), power);
    assert_int_equal(histogram_bin_edge(histogram_bin_of(power * 3 / 2)), power * 3 / 2);
  }
  assert_int_equal(histogram_bin_edge(HISTOGRAM_BINS - 1), UINT64_C(1) << 40);
  assert_int_equal(histogram_bin_of(UINT64_MAX), HISTOGRAM_BINS - 1);
}

UNIT_TEST(percentiles_and_buckets_agree_with_the_sorted_values) {
  for (uint64_t seed = 0, round = 0; round < 50; round++) {
    struct histogram histogram = {0};
    uint64_t values[VALUES];
    for (size_t i = 0; i < VALUES; i++)
      histogram_add(&histogram, values[i] = random_latency(&seed), 7);
    qsort(values, VALUES, sizeof *values, compare);
    for (size_t permille = 1; permille <= 1000; permille++) {
      size_t rank = permille * VALUES / 1000;
      double estimate, exact = (double)values[rank - 1];
      assert_true(histogram_quantile(&histogram, (double)permille / 1000, &estimate));
      assert_true(fabs(estimate - exact) <= 0.016 * exact);
    }
    size_t below = 0;
    for (uint64_t bound = 8; bound <= UINT64_C(1) << 36; bound *= 2) {
      while (below < VALUES && values[below] <= bound)
        below++;
      assert_int_equal(histogram_weight_within(&histogram, 0, bound), 7 * below);
    }
    assert_int_equal(histogram.max, values[VALUES - 1]);
  }
}

UNIT_TEST(merging_equals_adding_everything_to_one) {
  struct histogram parts[3] = {0}, whole = {0}, merged = {0};
  uint64_t seed = 5;
  for (size_t i = 0; i < VALUES; i++) {
    uint64_t value = random_latency(&seed) >> 10, weight = 1 + unit_random(&seed) % 100;
    histogram_add(&parts[unit_random(&seed) % 3], value, weight);
    histogram_add(&whole, value, weight);
  }
  for (size_t i = 0; i < 3; i++)
    histogram_merge(&merged, &parts[i]);
  assert_memory_equal(&merged, &whole, sizeof whole);
}

UNIT_TEST(a_sample_counts_for_its_period) {
  struct histogram histogram = {0};
  double median;
  assert_false(histogram_quantile(&histogram, 0.5, &median));
  for (int i = 0; i < 9; i++)
    histogram_add(&histogram, 10, 1);
  histogram_add(&histogram, 50, 10);
  assert_true(histogram_quantile(&histogram, 0.5, &median));
  assert_float_equal(median, 50, 0);
  assert_int_equal(histogram.sum, 140);
  assert_float_equal(histogram.weighted_sum, 590, 0);
}

UNIT_MAIN(cmocka_unit_test(bins_adjoin_and_each_published_bound_is_an_inclusive_edge),
          cmocka_unit_test(percentiles_and_buckets_agree_with_the_sorted_values),
          cmocka_unit_test(merging_equals_adding_everything_to_one),
          cmocka_unit_test(a_sample_counts_for_its_period))
