#include "counters/sanity.h"

#include "base/clock.h"

#include <math.h>

/* The reasons below quote these three. */
#define CYCLES_PER_NS_MAX 20
#define IPC_MAX 32
#define EVENTS_PER_BUSY_SECOND_MIN 1e5
/* Below this, the scheduler's rounding would decide. */
#define BUSY_NS_MIN (50.0 * NS_PER_MS)
/* Corrections and multiplexing push real shares somewhat outside 0 to 1. */
#define SHARE_TOLERANCE 0.15
/* Each of the four metrics is rounded to 1/255 of the slots. */
#define METRICS_TOLERANCE 0.1

/* What one interval shows. */
struct check_result {
  const char *fault; /* or NULL */
  bool conclusive;   /* there was enough to go by, either way */
};

static struct check_result proven(const char *fault) {
  return (struct check_result){.fault = fault, .conclusive = true};
}

static double cycles_enabled_ns(const struct scope_counts *counts) {
  double enabled_ns = 0;
  for (int pmu = 0; pmu < PMUS_MAX; pmu++) {
    const struct plan_group *group = plan_group_of(counts->plan, pmu, QUANTITY_CYCLES);
    if (!group)
      continue;
    const struct group_sum *sum = &counts->groups[group - counts->plan->groups];
    enabled_ns += fmax(sum->enabled_ns, sum->wanted_ns);
  }
  return enabled_ns;
}

/* Comparisons with an unknown count are false, so it neither raises suspicion nor clears it. */
static struct check_result check_counts(const struct scope_counts *counts) {
  double cycles = scope_counts_total(counts, QUANTITY_CYCLES);
  double instructions = scope_counts_total(counts, QUANTITY_INSTRUCTIONS);
  double fewer = fmin(cycles, instructions);
  /* A CPU can be busy for long in the kernel or in a guest, where we may not be counting. */
  bool surely_busy =
      !counts->user_only && !counts->excludes_guests && counts->known_busy_ns >= BUSY_NS_MIN;
  /* That shows in any interval, so it need not be remembered. */
  if (counts->went_backwards)
    return (struct check_result){.fault = "a count went backwards"};
  if (cycles > SIGNIFICANT_COUNT && cycles > CYCLES_PER_NS_MAX * cycles_enabled_ns(counts))
    return proven("cycles ran at over 20 GHz");
  if (instructions > SIGNIFICANT_COUNT && instructions > IPC_MAX * cycles)
    return proven("there were over 32 instructions a cycle");
  if (surely_busy && fewer < EVENTS_PER_BUSY_SECOND_MIN * counts->known_busy_ns / NS_PER_S)
    return proven("a busy CPU counted under 100000 cycles or instructions a second");
  return (struct check_result){.conclusive =
                                   fewer > SIGNIFICANT_COUNT || (surely_busy && !isnan(fewer))};
}

static bool metrics_miss_slots(const struct scope_counts *counts, int pmu) {
  double slots = scope_counts_value(counts, pmu, QUANTITY_SLOTS);
  double metrics = scope_counts_value(counts, pmu, QUANTITY_METRIC_SLOTS);
  return fabs(metrics - slots) > METRICS_TOLERANCE * slots;
}

bool sanity_metrics_are_false(const struct scope_counts *counts, int pmu) {
  return scope_counts_value(counts, pmu, QUANTITY_SLOTS) > SIGNIFICANT_COUNT &&
         metrics_miss_slots(counts, pmu);
}

static struct check_result check_pmu(const struct scope_counts *counts, int pmu) {
  double slots = scope_counts_value(counts, pmu, QUANTITY_SLOTS);
  double instructions = scope_counts_value(counts, pmu, QUANTITY_INSTRUCTIONS);
  bool worked = (isnan(instructions) ? slots : instructions) > SIGNIFICANT_COUNT;
  bool in_range = true;
  double sum = 0;
  tree_for_each (category, counts->plan->tree) {
    if (category->level > 1 || !scope_counts_has_share(counts, pmu, category))
      continue;
    double share = scope_counts_share(counts, pmu, category);
    if (share < -SHARE_TOLERANCE || share > 1 + SHARE_TOLERANCE)
      in_range = false;
    sum += share;
  }
  if (slots == 0 && instructions > SIGNIFICANT_COUNT)
    return proven("instructions retired but no slots were counted");
  /* The hardware rounds shares to 1/255, so a little work can truly read as none. */
  if (scope_counts_share(counts, pmu, counts->plan->tree->retiring) == 0 &&
      instructions > SIGNIFICANT_COUNT && instructions > slots / 50)
    return proven("instructions retired but no slots were retiring");
  if (!in_range || fabs(sum - 1) > SHARE_TOLERANCE || metrics_miss_slots(counts, pmu))
    return (struct check_result){.fault = "the top-down shares do not add up to the slots",
                                 .conclusive = worked};
  return (struct check_result){.conclusive = worked && !isnan(sum)};
}

static struct check_result check_topdown(const struct scope_counts *counts) {
  struct check_result all = {0};
  for (int pmu = 0; pmu < PMUS_MAX; pmu++) {
    if (!scope_counts_has(counts, pmu, QUANTITY_SLOTS))
      continue;
    struct check_result result = check_pmu(counts, pmu);
    if (result.fault)
      return result;
    if (result.conclusive)
      all.conclusive = true;
  }
  return all;
}

static const char *choose_fault(struct check_result result, const char **last_proven,
                                const char *of_target) {
  if (result.conclusive) {
    *last_proven = result.fault;
    return result.fault;
  }
  /* The earlier reason comes first, as each change of reason is logged. */
  if (*last_proven)
    return *last_proven;
  return result.fault ? result.fault : of_target;
}

struct sanity sanity_check(const struct scope_counts *counts, struct sanity *last_proven,
                           struct sanity target) {
  struct sanity sanity = {0};
  sanity.counts_fault =
      choose_fault(check_counts(counts), &last_proven->counts_fault, target.counts_fault);
  /* Counts that are withheld say nothing of the breakdown. */
  struct check_result breakdown = {0};
  if (!sanity.counts_fault)
    breakdown = check_topdown(counts);
  sanity.topdown_fault = choose_fault(breakdown, &last_proven->topdown_fault, target.topdown_fault);
  return sanity;
}
