#include "counters/scope_counts.h"

#include "base/clock.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* If we were held up in the middle of reading, counts and clock cover different spans. */
#define SKEW_MAX 0.2
/* What ran in so small a part of the busy time cannot move a share by much. */
#define DISPLACED_MAX 0.05
/* A target that ran for less may simply have missed its turn. */
#define STARVED_NS_MIN (100.0 * NS_PER_MS)

int scope_counts_init(struct scope_counts *counts, const struct plan *plan) {
  *counts = (struct scope_counts){.plan = plan, .suspect_counter = NO_NODE};
  counts->groups = calloc(plan->group_count + 1, sizeof *counts->groups);
  counts->values = calloc(plan->node_count + 1, sizeof *counts->values);
  return counts->groups && counts->values ? 0 : -ENOMEM;
}

void scope_counts_deinit(struct scope_counts *counts) {
  free(counts->groups);
  free(counts->values);
  *counts = (struct scope_counts){0};
}

void scope_counts_begin(struct scope_counts *counts, double elapsed_ns) {
  *counts = (struct scope_counts){.plan = counts->plan,
                                  .groups = counts->groups,
                                  .values = counts->values,
                                  .elapsed_ns = elapsed_ns,
                                  .dead_counter = NO_NODE,
                                  .suspect_counter = counts->suspect_counter};
  memset(counts->groups, 0, counts->plan->group_count * sizeof *counts->groups);
  memset(counts->values, 0, counts->plan->node_count * sizeof *counts->values);
}

/* These happen in kernel mode, so counting user mode alone gives a zero that is not true. */
static bool needs_kernel_mode(const struct event_code *code) {
  return code->type == PERF_TYPE_TRACEPOINT ||
         (code->type == PERF_TYPE_SOFTWARE && (code->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                               code->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

static double largest_count(const struct plan_group *planned, const struct delta *delta) {
  double largest = 0;
  for (size_t i = 0; i < planned->count; i++)
    largest = fmax(largest, delta->counts[i]);
  return largest;
}

static void add_scaled(struct scope_counts *counts, const struct plan_group *planned,
                       const struct site_group *member, double scale) {
  double largest = largest_count(planned, &member->delta);
  for (size_t i = 0; i < planned->count; i++) {
    int index = planned->counters[i];
    const struct plan_node *node = &counts->plan->nodes[index];
    double count = member->delta.counts[i];
    double proof = index == counts->suspect_counter ? 0 : SIGNIFICANT_COUNT;
    bool is_dead = node->never_zero && count == 0 && largest > proof;
    bool is_blind = member->group.user_only && needs_kernel_mode(&node->code);
    if (is_dead && (counts->dead_counter == NO_NODE || index < counts->dead_counter))
      counts->dead_counter = index;
    counts->values[index] += is_dead || is_blind ? NAN : count * scale;
  }
}

static void add_group(struct scope_counts *counts, size_t index, const struct site_group *member) {
  const struct delta *delta = &member->delta;
  struct group_sum *sum = &counts->groups[index];
  if (member->group.user_only)
    counts->user_only = true;
  if (member->group.excludes_guests)
    counts->excludes_guests = true;
  if (delta->went_backwards) {
    counts->went_backwards = true;
    sum->incomplete = true;
  }
  sum->enabled_ns += delta->enabled_ns;
  sum->running_ns += delta->running_ns;
  sum->wanted_ns += delta->wanted_ns;
  sum->seen_ns += delta->seen_ns;
  sum->displaced_ns += delta->displaced_ns;
  double scale = delta_scale(delta);
  if (isnan(scale))
    return;
  sum->scaled_ns += delta->wanted_ns;
  add_scaled(counts, &counts->plan->groups[index], member, scale);
}

void scope_counts_add(struct scope_counts *counts, const struct site_counts *site) {
  double span_ns = NAN;
  for (size_t i = 0; i < counts->plan->group_count; i++) {
    const struct site_group *member = &site->groups[i];
    struct group_sum *sum = &counts->groups[i];
    if (member->state == GROUP_UNUSED)
      continue;
    counts->has_pmu[counts->plan->groups[i].pmu] = true;
    sum->sites++;
    if (member->state == GROUP_NOT_OPEN) {
      sum->incomplete = true;
      sum->enabled_ns += counts->elapsed_ns;
      sum->wanted_ns += counts->elapsed_ns;
      continue;
    }
    add_group(counts, i, member);
    if (isnan(span_ns))
      span_ns = member->delta.enabled_ns;
  }
  double busy_ns = site->busy_share * span_ns;
  counts->sites++;
  counts->busy_ns += busy_ns;
  if (!isnan(busy_ns))
    counts->known_busy_ns += busy_ns;
}

static bool is_starved(const struct group_sum *sum) {
  return sum->scaled_ns < COVERAGE_MIN * sum->wanted_ns;
}

bool group_sum_is_surely_starved(const struct group_sum *sum) {
  return !sum->incomplete && sum->enabled_ns >= STARVED_NS_MIN && is_starved(sum) &&
         sum->running_ns < COVERAGE_MIN * sum->enabled_ns;
}

bool group_sum_is_displaced(const struct group_sum *sum) {
  return !sum->incomplete && sum->displaced_ns > DISPLACED_MAX * sum->wanted_ns;
}

/* Sites where the group did not get its turn are taken to be like those where it did. */
static double extension_to_all_sites(const struct group_sum *sum) {
  if (sum->sites == 0 || sum->incomplete || is_starved(sum) || group_sum_is_displaced(sum))
    return NAN;
  return sum->scaled_ns == sum->wanted_ns ? 1 : sum->wanted_ns / sum->scaled_ns;
}

/* Too few counts do not prove a counter dead, but nor do they prove its zero true. */
static void finish_group(struct scope_counts *counts, size_t index) {
  const struct plan_group *planned = &counts->plan->groups[index];
  double extension = extension_to_all_sites(&counts->groups[index]), largest = 0;
  for (size_t i = 0; i < planned->count; i++)
    largest = fmax(largest, counts->values[planned->counters[i]]);
  for (size_t i = 0; i < planned->count; i++) {
    int node = planned->counters[i];
    if (counts->plan->nodes[node].never_zero && counts->values[node] == 0 && largest > 0)
      counts->values[node] = NAN;
    counts->values[node] *= extension;
  }
}

static bool is_skewed(double span_ns, double other_ns) {
  return fabs(span_ns - other_ns) > SKEW_MAX * span_ns;
}

/* On a whole CPU a group is enabled all the time, and so times the interval as it saw it, however
 * long it took to read every CPU. */
static double time_whole_cpus(const struct scope_counts *counts) {
  double span_ns = NAN;
  for (size_t i = 0; i < counts->plan->group_count; i++) {
    const struct group_sum *sum = &counts->groups[i];
    if (sum->sites == 0 || sum->incomplete)
      continue;
    if (isnan(span_ns))
      span_ns = sum->enabled_ns / sum->sites;
    else if (is_skewed(span_ns, sum->enabled_ns / sum->sites))
      return NAN;
  }
  return span_ns;
}

void scope_counts_finish(struct scope_counts *counts, bool whole_cpus, double skew_ns) {
  const struct plan *plan = counts->plan;
  for (size_t i = 0; i < plan->group_count; i++)
    finish_group(counts, i);
  for (size_t i = 0; i < plan->node_count; i++)
    if (!plan->nodes[i].is_counter)
      counts->values[i] = plan_node_evaluate(&plan->nodes[i], counts->values);
  counts->whole_cpus = whole_cpus;
  if (whole_cpus) {
    counts->elapsed_ns = time_whole_cpus(counts);
    return;
  }
  counts->busy_ns = scope_counts_total(counts, QUANTITY_CPU_TIME);
  counts->known_busy_ns = counts->busy_ns;
  if (skew_ns > SKEW_MAX * counts->elapsed_ns)
    counts->elapsed_ns = NAN;
}

bool scope_counts_has(const struct scope_counts *counts, int pmu, enum quantity quantity) {
  return counts->plan->quantities[pmu][quantity] != NO_NODE && counts->has_pmu[pmu];
}

double scope_counts_value(const struct scope_counts *counts, int pmu, enum quantity quantity) {
  int node = counts->plan->quantities[pmu][quantity];
  return node == NO_NODE ? NAN : counts->values[node];
}

bool scope_counts_has_share(const struct scope_counts *counts, int pmu,
                            const struct tree_node *share) {
  return counts->plan->shares[pmu][share->index] != NO_NODE && counts->has_pmu[pmu];
}

double scope_counts_share(const struct scope_counts *counts, int pmu,
                          const struct tree_node *share) {
  int node = counts->plan->shares[pmu][share->index];
  return node == NO_NODE ? NAN : counts->values[node];
}

double scope_counts_sum(const struct scope_counts *counts, const int nodes[PMU_INDEX_COUNT]) {
  double sum = 0;
  bool any = false;
  for (int pmu = 0; pmu < PMU_INDEX_COUNT; pmu++) {
    if (nodes[pmu] != NO_NODE && counts->has_pmu[pmu]) {
      sum += counts->values[nodes[pmu]];
      any = true;
    }
  }
  return any ? sum : NAN;
}

double scope_counts_total(const struct scope_counts *counts, enum quantity quantity) {
  int nodes[PMU_INDEX_COUNT];
  for (int pmu = 0; pmu < PMU_INDEX_COUNT; pmu++)
    nodes[pmu] = counts->plan->quantities[pmu][quantity];
  return scope_counts_sum(counts, nodes);
}

double scope_counts_coverage(const struct scope_counts *counts, const char *group_name) {
  const struct plan *plan = counts->plan;
  struct group_sum sum = {0};
  for (size_t i = 0; i < plan->group_count; i++) {
    if (plan->groups[i].pmu == PMU_SOFTWARE ||
        !plan_same_series(plan_group_name(&plan->groups[i]), group_name))
      continue;
    sum.sites += counts->groups[i].sites;
    sum.wanted_ns += counts->groups[i].wanted_ns;
    sum.seen_ns += counts->groups[i].seen_ns;
  }
  if (sum.sites == 0)
    return NAN;
  return sum.wanted_ns > 0 ? sum.seen_ns / sum.wanted_ns : 1;
}
