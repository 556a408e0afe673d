#include "counters/tally.h"

#include "base/clock.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* If we were held up in the middle of reading, counts and clock cover different spans. */
#define SKEW_MAX 0.2
/* The scheduler's accounts move in steps of 10 ms. */
#define ACCOUNTED_NS_MIN (50.0 * NS_PER_MS)

int tally_init(struct tally *tally, const struct plan *plan) {
  *tally = (struct tally){.plan = plan};
  tally->groups = calloc(plan->group_count + 1, sizeof *tally->groups);
  tally->values = calloc(plan->node_count + 1, sizeof *tally->values);
  return tally->groups && tally->values ? 0 : -ENOMEM;
}

void tally_deinit(struct tally *tally) {
  free(tally->groups);
  free(tally->values);
  *tally = (struct tally){0};
}

void tally_begin(struct tally *tally, double elapsed_ns) {
  *tally = (struct tally){.plan = tally->plan,
                          .groups = tally->groups,
                          .values = tally->values,
                          .elapsed_ns = elapsed_ns};
  memset(tally->groups, 0, tally->plan->group_count * sizeof *tally->groups);
  memset(tally->values, 0, tally->plan->node_count * sizeof *tally->values);
}

/* These happen in kernel mode, so counting user mode alone gives a zero that is not true. */
static bool needs_kernel_mode(const struct event_code *code) {
  return code->type == PERF_TYPE_TRACEPOINT ||
         (code->type == PERF_TYPE_SOFTWARE && (code->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                               code->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

static void add_change(struct tally *tally, size_t index, const struct site_group *member) {
  const struct plan_group *planned = &tally->plan->groups[index];
  struct tally_group *sum = &tally->groups[index];
  double scale = change_scale(&member->change);
  tally->user_only |= member->group.user_only;
  tally->went_backwards |= member->change.went_backwards;
  sum->incomplete |= member->change.went_backwards;
  sum->enabled_ns += member->change.enabled_ns;
  sum->running_ns += member->change.running_ns;
  if (isnan(scale))
    return;
  sum->scaled_ns += member->change.enabled_ns;
  for (size_t i = 0; i < planned->count; i++) {
    int node = planned->counters[i];
    bool blind = member->group.user_only && needs_kernel_mode(&tally->plan->nodes[node].code);
    tally->values[node] += blind ? NAN : member->change.counts[i] * scale;
  }
}

void tally_add(struct tally *tally, const struct site *site) {
  tally->sites++;
  tally->busy_ns += site->busy_ns;
  tally->known_busy_ns += isnan(site->busy_ns) ? 0 : site->busy_ns;
  for (size_t i = 0; i < tally->plan->group_count; i++) {
    const struct site_group *member = &site->groups[i];
    tally->has_unit[tally->plan->groups[i].unit] |= member->state != SITE_UNUSED;
    tally->groups[i].sites += member->state != SITE_UNUSED;
    if (member->state == SITE_READ) {
      add_change(tally, i, member);
    } else if (member->state == SITE_REFUSED) {
      tally->groups[i].incomplete = true;
      tally->groups[i].enabled_ns += tally->elapsed_ns;
    }
  }
}

/* Sites where the group did not get its turn are taken to be like those where it did. */
static double extend_to_all_sites(const struct tally_group *sum, double count) {
  if (sum->sites == 0 || sum->incomplete || sum->scaled_ns < COVERAGE_MIN * sum->enabled_ns)
    return NAN;
  return sum->scaled_ns == sum->enabled_ns ? count : count * sum->enabled_ns / sum->scaled_ns;
}

static double evaluate(const struct tally *tally, const struct plan_node *node) {
  double operands[FORMULA_NAMES_MAX];
  for (size_t i = 0; i < node->formula.names.count; i++)
    operands[i] = tally->values[node->operands[i]];
  return formula_evaluate(&node->formula, operands);
}

static bool is_skewed(double span_ns, double other_ns) {
  return fabs(span_ns - other_ns) > SKEW_MAX * span_ns;
}

/* On a whole CPU a group is enabled all the time, and so times the interval as it saw it, however
 * long it took to read every CPU. */
static void time_whole_cpus(struct tally *tally) {
  double wall_ns = tally->elapsed_ns, span_ns = NAN;
  bool skewed = false;
  for (size_t i = 0; i < tally->plan->group_count; i++) {
    const struct tally_group *sum = &tally->groups[i];
    if (sum->sites == 0 || sum->incomplete)
      continue;
    span_ns = isnan(span_ns) ? sum->enabled_ns / sum->sites : span_ns;
    skewed |= is_skewed(span_ns, sum->enabled_ns / sum->sites);
  }
  tally->elapsed_ns = skewed ? NAN : span_ns;
  if (is_skewed(wall_ns, span_ns) || wall_ns < ACCOUNTED_NS_MIN)
    tally->busy_ns = NAN;
  else if (tally->busy_ns > tally->sites * span_ns)
    tally->busy_ns = tally->sites * span_ns;
}

void tally_finish(struct tally *tally, bool whole_cpus, double blur_ns) {
  for (size_t i = 0; i < tally->plan->node_count; i++) {
    const struct plan_node *node = &tally->plan->nodes[i];
    tally->values[i] = node->is_counter
                           ? extend_to_all_sites(&tally->groups[node->group], tally->values[i])
                           : evaluate(tally, node);
  }
  if (whole_cpus) {
    time_whole_cpus(tally);
    return;
  }
  tally->busy_ns = tally->known_busy_ns = tally_total(tally, QUANTITY_CPU_TIME);
  if (blur_ns > SKEW_MAX * tally->elapsed_ns)
    tally->elapsed_ns = NAN;
}

bool tally_has(const struct tally *tally, int unit, enum quantity quantity) {
  return tally->plan->quantities[unit][quantity] != NO_NODE && tally->has_unit[unit];
}

double tally_value(const struct tally *tally, int unit, enum quantity quantity) {
  int node = tally->plan->quantities[unit][quantity];
  return node == NO_NODE ? NAN : tally->values[node];
}

double tally_sum(const struct tally *tally, const int nodes[UNIT_COUNT]) {
  double sum = 0;
  bool any = false;
  for (int unit = 0; unit < UNIT_COUNT; unit++) {
    if (nodes[unit] != NO_NODE && tally->has_unit[unit]) {
      sum += tally->values[nodes[unit]];
      any = true;
    }
  }
  return any ? sum : NAN;
}

double tally_total(const struct tally *tally, enum quantity quantity) {
  int nodes[UNIT_COUNT];
  for (int unit = 0; unit < UNIT_COUNT; unit++)
    nodes[unit] = tally->plan->quantities[unit][quantity];
  return tally_sum(tally, nodes);
}
