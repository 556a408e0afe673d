#include "monitor/pace.h"

#include "base/clock.h"

#include <math.h>
#include <stdbool.h>

#define SAVINGS_NS (10.0 * NS_PER_S)
#define SLOWDOWN_MAX 1024
/* Of the budget: what a slowdown aims for, and below which sampling twice as often is safe. */
#define AIMED_USE 0.7
#define LOW_USE 0.4

#define PACER_WINDOW_NS (5 * NS_PER_S)
#define PERIOD_MAX 2e9

void budget_init(struct budget *budget, double max_cpu_percent) {
  double share = max_cpu_percent / 100;
  *budget = (struct budget){.share = share, .credit_ns = share * SAVINGS_NS, .slowdown = 1};
}

void budget_spend(struct budget *budget, uint64_t cpu_ns, uint64_t elapsed_ns) {
  double earned_ns = budget->share * (double)elapsed_ns, limit_ns = budget->share * SAVINGS_NS;
  double use = (double)cpu_ns / earned_ns;
  budget->credit_ns =
      fmin(fmax(budget->credit_ns + earned_ns - (double)cpu_ns, -limit_ns), limit_ns);
  if (budget->credit_ns < 0 && use > 1)
    budget->slowdown = fmin(budget->slowdown * fmin(use / AIMED_USE, 8), SLOWDOWN_MAX);
  else if (budget->credit_ns > limit_ns / 2 && use < LOW_USE)
    budget->slowdown = fmax(budget->slowdown / 2, 1);
}

static bool is_prime(uint64_t odd) {
  for (uint64_t divisor = 3; divisor * divisor <= odd; divisor += 2)
    if (odd % divisor == 0)
      return false;
  return true;
}

/* A prime period does not fall in step with a program's loops. */
static uint64_t prime_from(double period) {
  uint64_t candidate = (uint64_t)fmin(period, PERIOD_MAX) | 1;
  while (!is_prime(candidate))
    candidate += 2;
  return candidate;
}

void pacer_init(struct pacer *pacer, uint64_t period, uint64_t least_period, uint64_t now_ns) {
  *pacer =
      (struct pacer){.period = period, .least_period = least_period, .window_start_ns = now_ns};
}

void pacer_update(struct pacer *pacer, double wanted_per_second, uint64_t now_ns) {
  uint64_t elapsed_ns = now_ns - pacer->window_start_ns;
  double period = (double)pacer->period, least = (double)pacer->least_period;
  double seconds = fmax((double)elapsed_ns / NS_PER_S, 1e-3);
  double fitting = pacer->events / seconds / wanted_per_second;
  bool flooded = pacer->events / period > 2 * wanted_per_second * fmax(seconds, 1);
  if (!flooded && elapsed_ns < PACER_WINDOW_NS)
    return;
  /* Within a factor of two it stays, since each change costs a visit to every CPU. */
  if (flooded || fitting < period / 2) {
    double next = fmax(fitting, period / 4);
    pacer->period = next <= least ? pacer->least_period : prime_from(next);
  }
  pacer->window_start_ns = now_ns;
  pacer->events = 0;
}
