#include "monitor/pace.h"

#include "base/clock.h"

#include <math.h>

#define SAVINGS_NS (10.0 * NS_PER_S)
#define SLOWDOWN_MAX 1024
/* Of the budget: what a slowdown aims for, and below which sampling twice as often is safe. */
#define AIMED_USE 0.7
#define LOW_USE 0.4
#define FIXED_SHARE_MAX 0.75
/* Reads and snapshots come in bursts, so their cost is paid off over about this long. */
#define FIXED_SPREAD_NS (30.0 * NS_PER_S)
/* The debt never passes the earnings of this long. */
#define FIXED_DEBT_MAX_NS (120.0 * NS_PER_S)

#define PACER_WINDOW_NS (5 * NS_PER_S)
#define PERIOD_STEP_DOWN_MAX 4
#define PERIOD_MAX 2e9

void budget_init(struct budget *budget, double max_cpu_percent) {
  double share = max_cpu_percent / 100;
  *budget = (struct budget){.share = share, .credit_ns = share * SAVINGS_NS, .slowdown = 1};
}

/* Returns what is left of the earnings of `elapsed_ns`. */
static double pay_fixed_costs(struct budget *budget, uint64_t fixed_ns, double elapsed_ns) {
  double earned_ns = budget->share * elapsed_ns;
  double debt_ns = budget->fixed_debt_ns + (double)fixed_ns;
  double due_ns = debt_ns * fmin(elapsed_ns / FIXED_SPREAD_NS, 1);
  double paid_ns = fmin(due_ns, FIXED_SHARE_MAX * earned_ns);
  budget->fixed_debt_ns = fmin(debt_ns - paid_ns, budget->share * FIXED_DEBT_MAX_NS);
  return earned_ns - paid_ns;
}

void budget_spend(struct budget *budget, struct cpu_spent spent, uint64_t elapsed_ns) {
  double earned_ns = pay_fixed_costs(budget, spent.fixed_ns, (double)elapsed_ns);
  double limit_ns = budget->share * SAVINGS_NS;
  double use = (double)spent.sampling_ns / earned_ns;
  double credit_ns = budget->credit_ns + earned_ns - (double)spent.sampling_ns;
  budget->credit_ns = fmin(fmax(credit_ns, -limit_ns), limit_ns);
  if (budget->credit_ns < 0 && use > 1)
    budget->slowdown = fmin(budget->slowdown * fmin(use / AIMED_USE, 8), SLOWDOWN_MAX);
  else if (budget->credit_ns > limit_ns / 2 && use < LOW_USE)
    budget->slowdown = fmax(budget->slowdown / 2, 1);
}

bool budget_is_overrun(const struct budget *budget) {
  return budget->fixed_debt_ns > budget->share * FIXED_DEBT_MAX_NS / 2;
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

void pacer_update(struct pacer *pacer, double wanted_per_second, uint64_t now_ns) {
  uint64_t elapsed_ns = now_ns - pacer->window_start_ns;
  double period = (double)pacer->period;
  double seconds = fmax((double)elapsed_ns / NS_PER_S, 1e-3);
  bool flooded = pacer->events / period > 2 * wanted_per_second * fmax(seconds, 1);
  if (!flooded && elapsed_ns < PACER_WINDOW_NS)
    return;
  double fitting = pacer->events / seconds / wanted_per_second;
  if (fitting > period * pacer->tolerance || fitting < period / pacer->tolerance) {
    double next = fmax(fitting, period / PERIOD_STEP_DOWN_MAX);
    if (next <= (double)pacer->least_period)
      pacer->period = pacer->least_period;
    else
      pacer->period = prime_from(next);
  }
  pacer->window_start_ns = now_ns;
  pacer->events = 0;
}
