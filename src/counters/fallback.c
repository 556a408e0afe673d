#include "counters/fallback.h"

#include "counters/sanity.h"

#include <errno.h>
#include <string.h>

static bool is_led_by_slots(const struct plan *plan) {
  const struct plan_group *group = plan_group_of(plan, 0, QUANTITY_SLOTS);
  return plan->fallback == FALLBACK_NONE && group && group->count > 0 &&
         strcmp(plan->nodes[group->counters[0]].name, "slots") == 0;
}

static struct fallback_step split_further(const struct plan *plan, const char *reason) {
  if (plan->fallback < FALLBACK_SPLIT_LEVEL_2)
    return (struct fallback_step){FALLBACK_SPLIT_LEVEL_2, reason};
  if (plan->fallback < FALLBACK_SPLIT_LEVEL_1)
    return (struct fallback_step){FALLBACK_SPLIT_LEVEL_1, reason};
  return (struct fallback_step){0};
}

struct fallback_step fallback_after_opening(const struct counter_set *set) {
  const struct plan *plan = set->plan;
  tree_for_each (share, plan->tree) {
    const struct plan_group *group = plan_group_of_share(plan, 0, share);
    if (share->level > 2 || !group || set->failures[group - plan->groups].error != -EINVAL)
      continue;
    /* Older kernels list the top-down events in a guest too. */
    if (is_led_by_slots(plan))
      return (struct fallback_step){FALLBACK_NO_SLOTS, "the kernel refuses the slots group"};
    if (set->failures[group - plan->groups].node != group->counters[0])
      return split_further(plan, "the PMU has too few counters for one group");
  }
  return (struct fallback_step){0};
}

static bool level_1_is_starved(const struct scope_counts *counts) {
  tree_for_each (share, counts->plan->tree) {
    const struct plan_group *group = plan_group_of_share(counts->plan, 0, share);
    if (share->level == 1 && group &&
        group_sum_is_surely_starved(&counts->groups[group - counts->plan->groups]))
      return true;
  }
  return false;
}

struct fallback_step fallback_after_counting(const struct counter_set *set,
                                             const struct scope_counts *counts) {
  const struct plan *plan = set->plan;
  if (plan->fallback == FALLBACK_NONE && sanity_metrics_are_false(counts, 0))
    return (struct fallback_step){FALLBACK_NO_SLOTS, "the PMU's metrics do not add up to slots"};
  if (!catalog_cpu(set->catalog)->is_guest || is_led_by_slots(plan) ||
      !plan_group_of(plan, 0, QUANTITY_SLOTS))
    return (struct fallback_step){0};
  if (level_1_is_starved(counts))
    return split_further(plan, "one group gets no counters");
  /* The host may have had no counter left for it. Levels 1 and 2 do not fit together, so apart they
   * leave the host one. Still smaller groups would fill the PMU again. */
  if (counts->dead_counter != NO_NODE && plan->fallback < FALLBACK_SPLIT_LEVEL_2)
    return split_further(plan, "a counter stands still");
  return (struct fallback_step){0};
}
