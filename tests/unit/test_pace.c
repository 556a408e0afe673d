#include "unit.h"

#include "base/clock.h"
#include "base/util.h"
#include "monitor/pace.h"

/* Returns the percentage of a CPU used over the last half, for a load of `percent` unslowed beside
 * one of `fixed_percent` that comes in a burst every ten seconds. */
static double run_seconds(struct budget *budget, double percent, double fixed_percent,
                          int seconds) {
  double used = 0;
  for (int second = 0; second < seconds; second++) {
    double sampling = percent / budget->slowdown;
    double fixed = second % 10 == 0 ? 10 * fixed_percent : 0;
    if (2 * second >= seconds)
      used += 2 * (sampling + fixed) / seconds;
    struct cpu_spent spent = {.sampling_ns = (uint64_t)(sampling / 100 * NS_PER_S),
                              .fixed_ns = (uint64_t)(fixed / 100 * NS_PER_S)};
    budget_spend(budget, spent, NS_PER_S);
  }
  return used;
}

UNIT_TEST(any_load_settles_within_the_budget_and_full_speed_returns) {
  for (int fixed = 0; fixed <= 3; fixed++) {
    for (int percent = 6; percent < 400; percent += percent / 3) {
      struct budget budget;
      budget_init(&budget, 5);
      double used = run_seconds(&budget, percent, fixed, 400);
      assert_true(used <= 5 * (200.0 + 10) / 200); /* ten seconds may have been saved up */
      assert_true(used - fixed >= 0.3 * (5 - fixed));
      assert_false(budget_is_overrun(&budget));
      run_seconds(&budget, 0.5, fixed, 60);
      assert_float_equal(budget.slowdown, 1, 0);
    }
  }
}

UNIT_TEST(fixed_costs_above_the_budget_leave_sampling_a_quarter_of_it) {
  struct budget budget;
  budget_init(&budget, 5);
  run_seconds(&budget, 1, 8, 400);
  assert_float_equal(budget.slowdown, 1, 0);
  assert_true(budget_is_overrun(&budget));
  double sampling = run_seconds(&budget, 20, 8, 400) - 8;
  assert_true(sampling > 0.4 && sampling <= 1.25);
  run_seconds(&budget, 1, 0, 200);
  assert_false(budget_is_overrun(&budget));
}

UNIT_TEST(a_single_burst_slows_nothing) {
  struct budget budget;
  budget_init(&budget, 5);
  budget_spend(&budget, (struct cpu_spent){.sampling_ns = 400 * NS_PER_MS}, NS_PER_S);
  assert_float_equal(budget.slowdown, 1, 0);
}

/* Returns the samples taken, looking every 10 ms as a filling ring would have us do. */
static double run_pacer(struct pacer *pacer, uint64_t *now_ns, double events_per_second,
                        int seconds) {
  double samples = 0;
  for (int step = 0; step < 100 * seconds; step++) {
    pacer->events += events_per_second / 100;
    samples += events_per_second / 100 / (double)pacer->period;
    *now_ns += 10 * NS_PER_MS;
    pacer_update(pacer, 1000, *now_ns);
  }
  return samples;
}

UNIT_TEST(the_period_follows_the_rate_of_events_both_ways_and_then_rests) {
  const double rates[] = {1e9, 3e6, 5e6, 3e6, 4e7, 1e6};
  struct pacer pacer = {.period = 10007, .least_period = 53, .tolerance = 1.15};
  uint64_t now_ns = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(rates); i++) {
    run_pacer(&pacer, &now_ns, rates[i], 30);
    uint64_t period = pacer.period;
    assert_in_range((uint64_t)run_pacer(&pacer, &now_ns, rates[i], 20), 17000, 23000);
    assert_int_equal(pacer.period, period);
  }
  run_pacer(&pacer, &now_ns, 0, 40);
  assert_int_equal(pacer.period, 53);
  assert_true(run_pacer(&pacer, &now_ns, 2e7, 10) < 40000);
}

UNIT_MAIN(cmocka_unit_test(any_load_settles_within_the_budget_and_full_speed_returns),
          cmocka_unit_test(fixed_costs_above_the_budget_leave_sampling_a_quarter_of_it),
          cmocka_unit_test(a_single_burst_slows_nothing),
          cmocka_unit_test(the_period_follows_the_rate_of_events_both_ways_and_then_rests))
