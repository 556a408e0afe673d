#include "unit.h"

#include "base/clock.h"
#include "monitor/pace.h"

/* Returns the percentage of a CPU used over the last half, for a load of `percent` unslowed. */
static double run_seconds(struct budget *budget, double percent, int seconds) {
  double used = 0;
  for (int second = 0; second < seconds; second++) {
    double now = percent / budget->slowdown;
    used += 2 * second >= seconds ? 2 * now / seconds : 0;
    budget_spend(budget, (uint64_t)(now / 100 * NS_PER_S), NS_PER_S);
  }
  return used;
}

UNIT_TEST(any_load_settles_within_the_budget_and_full_speed_returns) {
  for (int percent = 6; percent < 400; percent += percent / 3) {
    struct budget budget;
    budget_init(&budget, 5);
    double used = run_seconds(&budget, percent, 200);
    assert_true(used <= 5 && used >= 1.5);
    run_seconds(&budget, 1, 30);
    assert_float_equal(budget.slowdown, 1, 0);
  }
}

UNIT_TEST(a_single_burst_slows_nothing) {
  struct budget budget;
  budget_init(&budget, 5);
  budget_spend(&budget, 400 * NS_PER_MS, NS_PER_S);
  assert_float_equal(budget.slowdown, 1, 0);
}

/* Returns the samples taken, looking every 10 ms as a filling ring would have us do. */
static double run_pacer(struct pacer *pacer, uint64_t *now_ns, double events_per_second,
                        int seconds) {
  double samples = 0;
  for (int step = 0; step < 100 * seconds; step++) {
    pacer->events += events_per_second / 100;
    samples += events_per_second / 100 / (double)pacer->period;
    pacer_update(pacer, 1000, *now_ns += 10 * NS_PER_MS);
  }
  return samples;
}

UNIT_TEST(the_period_follows_the_rate_of_events_both_ways) {
  const double rates[] = {1e9, 3e5, 4e7, 1e6};
  struct pacer pacer;
  uint64_t now_ns = 0;
  pacer_init(&pacer, 10007, 53, now_ns);
  for (size_t i = 0; i < 4; i++) {
    run_pacer(&pacer, &now_ns, rates[i], 40);
    assert_in_range((uint64_t)run_pacer(&pacer, &now_ns, rates[i], 10), 4900, 20100);
  }
  run_pacer(&pacer, &now_ns, 0, 40);
  assert_int_equal(pacer.period, 53);
  assert_true(run_pacer(&pacer, &now_ns, 2e7, 10) < 40000);
}

UNIT_MAIN(cmocka_unit_test(any_load_settles_within_the_budget_and_full_speed_returns),
          cmocka_unit_test(a_single_burst_slows_nothing),
          cmocka_unit_test(the_period_follows_the_rate_of_events_both_ways))
