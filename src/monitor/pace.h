/* The arithmetic of how often to sample: within the CPU budget, and near a wanted rate. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Our threads earn CPU time at a steady rate and may save up ten seconds' earnings, so that a
 * burst, such as loading a large binary, does not slow sampling down.
 *
 * Fixed costs are paid first, but with three quarters of the earnings at most. The only lever is
 * the period, and silencing the samplers would not make reading the counters any cheaper. */
struct budget {
  double share;         /* of one CPU */
  double credit_ns;     /* negative when overspent */
  double fixed_debt_ns; /* fixed costs that later earnings are to pay */
  double slowdown;      /* by which to lengthen every period; at least 1 */
};

struct cpu_spent {
  uint64_t sampling_ns;
  uint64_t fixed_ns; /* on what does not shrink with the number of samples */
};

void budget_init(struct budget *budget, double max_cpu_percent);
void budget_spend(struct budget *budget, struct cpu_spent spent, uint64_t elapsed_ns);
/* Whether fixed costs have outrun their part for so long that the budget cannot be kept. */
bool budget_is_overrun(const struct budget *budget);

/* Finds the period at which an event of unknown and changing rate gives about the wanted number
 * of samples. It backs off from a flood at once, and otherwise looks every five seconds. */
struct pacer {
  uint64_t period, least_period;
  double tolerance; /* the period stays while it is within this factor of the fitting one */
  uint64_t window_start_ns;
  double events; /* the periods of the window's samples, summed */
};

/* `events` must hold every sample that was taken up to `now_ns`. */
void pacer_update(struct pacer *pacer, double wanted_per_second, uint64_t now_ns);
