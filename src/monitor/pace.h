/* The arithmetic of how often to sample: within the CPU budget, and near a wanted rate. */
#pragma once

#include <stdint.h>

/* Our threads earn CPU time at a steady rate and may save up ten seconds' earnings, so that a
 * burst, such as loading a large binary, does not slow sampling down. */
struct budget {
  double share;     /* of one CPU */
  double credit_ns; /* negative when overspent */
  double slowdown;  /* by which to lengthen every period; at least 1 */
};

void budget_init(struct budget *budget, double max_cpu_percent);
void budget_spend(struct budget *budget, uint64_t cpu_ns, uint64_t elapsed_ns);

/* Finds the period at which an event of unknown and changing rate gives about the wanted number
 * of samples. It backs off at once and comes closer only gradually. */
struct pacer {
  uint64_t period, least_period;
  uint64_t window_start_ns;
  double events; /* the periods of the window's samples, summed */
};

void pacer_init(struct pacer *pacer, uint64_t period, uint64_t least_period, uint64_t now_ns);
void pacer_update(struct pacer *pacer, double wanted_per_second, uint64_t now_ns);
