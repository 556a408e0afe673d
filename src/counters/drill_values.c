#include "counters/drill_values.h"

#include <math.h>

/* A turn begins a little after the interval does. Beyond this it saw other work. */
#define TIME_TOLERANCE 0.25
#define IPC_TOLERANCE 0.1
#define FRONTEND_TOLERANCE 0.05

static struct work_signature signature_of(const struct scope_counts *base) {
  return (struct work_signature){
      .ipc = scope_counts_value(base, 0, QUANTITY_INSTRUCTIONS) /
             scope_counts_value(base, 0, QUANTITY_CYCLES),
      .frontend_share = scope_counts_share(base, 0, base->plan->tree->frontend_bound),
  };
}

static bool is_same_work(struct work_signature a, struct work_signature b) {
  return fabs(a.ipc - b.ipc) <= IPC_TOLERANCE * a.ipc &&
         fabs(a.frontend_share - b.frontend_share) <= FRONTEND_TOLERANCE;
}

/* NAN when the turn and the cycles group did not run together. */
static double cycles_of_turn(const struct scope_counts *base, const struct turn_counts *turn) {
  const struct plan_group *group = plan_group_of(base->plan, 0, QUANTITY_CYCLES);
  if (!group)
    return NAN;
  double share = turn->running_ns / base->groups[group - base->plan->groups].running_ns;
  if (!(fabs(share - 1) <= TIME_TOLERANCE))
    return NAN;
  return share * scope_counts_value(base, 0, QUANTITY_CYCLES);
}

static bool note_rates(struct drill_rates *rates, const struct drill_set *set,
                       const struct scope *scope, const struct scope_counts *base, uint64_t step) {
  const struct drill_plan *plan = set->plan;
  struct turn_counts turn = drill_set_sum(set, scope);
  double cycles = cycles_of_turn(base, &turn);
  size_t place = 0;
  for (size_t i = 0; i < plan->event_count; i++) {
    if (!(set->turns->events[set->turn] & bit_of(i)))
      continue;
    double count = turn.counts[place++];
    bool is_dead = count == 0 && plan->formulas.nodes[plan->events[i]].never_zero;
    rates->events[i] = (struct event_rate){
        .per_cycle = is_dead ? NAN : count / cycles, .step = step, .work = signature_of(base)};
  }
  return !isnan(cycles);
}

/* What the event would have counted in this interval. */
static double estimate_count(const struct event_rate *rate, const struct scope_counts *base,
                             uint64_t step, size_t turn_count) {
  bool is_of_this_round = rate->step > 0 && step - rate->step < turn_count;
  if (!is_of_this_round || (rate->step != step && !is_same_work(signature_of(base), rate->work)))
    return NAN;
  return rate->per_cycle * scope_counts_value(base, 0, QUANTITY_CYCLES);
}

bool drill_values_compute(struct drill_rates *rates, const struct drill_set *set,
                          const struct scope *scope, const struct scope_counts *base, uint64_t step,
                          double *scratch, double ret[FIGURES_MAX]) {
  const struct drill_plan *plan = set->plan;
  bool was_timed = note_rates(rates, set, scope, base, step);
  for (size_t i = 0; i < plan->formulas.node_count; i++) {
    const struct count_source *source = &plan->sources[i];
    if (!plan->formulas.nodes[i].is_counter)
      scratch[i] = plan_node_evaluate(&plan->formulas.nodes[i], scratch);
    else if (source->base_node != NO_NODE)
      scratch[i] = base->values[source->base_node];
    else
      scratch[i] = estimate_count(&rates->events[source->event], base, step, set->turns->count);
  }
  for (size_t i = 0; i < FIGURES_MAX; i++)
    ret[i] = set->turns->due[set->turn] & bit_of(i) ? scratch[plan->figure_nodes[i]] : NAN;
  return was_timed;
}
