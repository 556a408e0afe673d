#include "counters/counter_health.h"

#include <errno.h>
#include <math.h>

static const char *describe_levels(const struct plan *plan) {
  if (plan_has_level_3(plan))
    return "down to level 3";
  bool any_level_2 = false, all_level_2 = true;
  tree_for_each (share, plan->tree) {
    if (share->level != 2 || share->remainder_of)
      continue;
    if (plan_group_of_share(plan, 0, share))
      any_level_2 = true;
    else
      all_level_2 = false;
  }
  if (all_level_2)
    return "levels 1 and 2";
  return any_level_2 ? "level 1 and part of level 2" : "level 1";
}

static void describe_topdown(const struct plan *plan, const struct catalog *catalog,
                             struct diagnosis *ret) {
  const struct pmu_events *events = catalog_events(catalog, 0, false);
  const struct plan_group *group = plan_group_of(plan, 0, QUANTITY_SLOTS);
  if (!events) {
    catalog_explain_no_pmu(ret);
  } else if (!group || group->count == 0) {
    diagnosis_set(ret, FEATURE_UNSUPPORTED, "no top-down events are known for %s",
                  catalog_describe(catalog));
    diagnosis_set_remedy(ret, "if this CPU has them, describe them in a Model file");
  } else {
    diagnosis_set(ret, FEATURE_WORKING, "%s, by model %s, in %s led by %s%s", describe_levels(plan),
                  events->model->name,
                  plan->fallback >= FALLBACK_SPLIT_LEVEL_2 ? "several groups" : "a group",
                  plan->nodes[group->counters[0]].name,
                  events->is_hybrid ? ", on the P-cores" : "");
  }
}

struct counter_health counter_health_begin(const struct plan *plan, const struct catalog *catalog) {
  struct counter_health health = {0};
  diagnosis_set(&health.counters, FEATURE_WORKING, "%s",
                catalog_pmu_count(catalog) ? "hardware and software events"
                                           : "software events only");
  describe_topdown(plan, catalog, &health.topdown);
  return health;
}

static void note(struct diagnosis *feature, const struct diagnosis *why) {
  if (feature->state == FEATURE_WORKING)
    *feature = *why;
}

void counter_health_stop(struct counter_health *health, const struct diagnosis *why) {
  note(&health->counters, why);
  note(&health->topdown, why);
}

void counter_health_note_ignored(struct counter_health *health, struct ignored_settings *ignored) {
  if (!ignored->any)
    return;
  if (health->counters.state != FEATURE_WORKING && !ignored->logged)
    diagnosis_warn(&ignored->first);
  ignored->logged = true;
  note(&health->counters, &ignored->first);
}

static bool feeds_level_1(const struct plan *plan, size_t group) {
  tree_for_each (share, plan->tree)
    if (share->level == 1 &&
        plan_group_of_share(plan, plan->groups[group].pmu, share) == &plan->groups[group])
      return true;
  return false;
}

static void explain_failure(const struct counter_set *set, size_t index, size_t descriptors_needed,
                            struct diagnosis *ret) {
  const struct plan_group *group = &set->plan->groups[index];
  const struct open_failure *failure = &set->failures[index];
  const char *event = set->plan->nodes[failure->node].name;
  perf_explain(failure->error, failure->error == -EMFILE ? "counting" : event, set->target.kind,
               descriptors_needed, ret);
  if (!group->is_users)
    return;
  ret->state = FEATURE_BROKEN;
  if (failure->error == -EINVAL && failure->node != group->counters[0])
    diagnosis_set_remedy(ret,
                         "the group of \"%s\" may need more counters than the PMU has; put its "
                         "events on separate Event lines",
                         plan_group_name(group));
}

/* A refusal of the event itself, which the reason for another would not explain. */
static void log_if_hidden(const struct counter_health *health, struct open_failure *failure,
                          const struct diagnosis *why) {
  bool is_particular =
      failure->error == -EINVAL || failure->error == -ENOENT || failure->error == -EOPNOTSUPP;
  if (is_particular && health->counters.state != FEATURE_WORKING &&
      failure->error != failure->logged_error)
    diagnosis_warn(why);
  failure->logged_error = failure->error;
}

void counter_health_note_failures(struct counter_health *health, struct counter_set *set,
                                  size_t descriptors_needed) {
  for (size_t i = 0; i < set->plan->group_count; i++) {
    int error = set->failures[i].error;
    struct diagnosis why;
    /* That CPU has just gone offline. */
    if (error == 0 || (error == -ENODEV && set->failures[i].sites < counter_set_size(set)))
      continue;
    explain_failure(set, i, descriptors_needed, &why);
    if (set->plan->groups[i].is_users)
      log_if_hidden(health, &set->failures[i], &why);
    /* Without the PMU's events the kernel's own are still counted. */
    if (why.state == FEATURE_BROKEN || set->plan->groups[i].pmu == PMU_SOFTWARE) {
      if (health->counters.state == FEATURE_WORKING)
        health->open_error = error;
      note(&health->counters, &why);
    }
    if (feeds_level_1(set->plan, i))
      note(&health->topdown, error == health->open_error ? &health->counters : &why);
  }
}

static void explain_starvation(const struct counter_set *set, size_t index, struct diagnosis *ret) {
  diagnosis_set(ret, FEATURE_BROKEN, "the group \"%s\" is open but gets no counters",
                plan_group_name(&set->plan->groups[index]));
  const char *rivals = "pins counters";
  /* Even the flexible groups of a CPU go before those of a thread. */
  if (set->target.kind == TARGET_PID)
    rivals = "counts on whole CPUs (collectd with Target \"host\", or `perf stat -a`)";
  diagnosis_set_remedy(ret,
                       "stop what else %s, free a counter with `sysctl kernel.nmi_watchdog=0`, or "
                       "count fewer events in a group",
                       rivals);
}

void counter_health_note_contention(struct counter_health *health, const struct counter_set *set,
                                    const struct scope_counts *counts) {
  for (size_t i = 0; i < counts->plan->group_count; i++) {
    struct diagnosis why;
    if (group_sum_is_surely_starved(&counts->groups[i])) {
      explain_starvation(set, i, &why);
    } else if (group_sum_is_displaced(&counts->groups[i])) {
      diagnosis_set(&why, FEATURE_BROKEN,
                    "counts are withheld while another program's events displace ours");
      diagnosis_set_remedy(&why,
                           "wait for `cpustall run` to end, or stop what else pins events or "
                           "counts by cgroup; a virtual machine that uses its PMU pins events");
    } else {
      continue;
    }
    note(&health->counters, &why);
    if (feeds_level_1(counts->plan, i))
      note(&health->topdown, &why);
  }
}

void counter_health_note_sanity(struct counter_health *health, struct sanity sanity) {
  struct diagnosis why;
  if (!sanity_withholds_topdown(sanity))
    return;
  diagnosis_set(&why, FEATURE_BROKEN, "implausible counts are withheld: %s",
                sanity.counts_fault ? sanity.counts_fault : sanity.topdown_fault);
  diagnosis_set_remedy(&why, "in a virtual machine, check that the hypervisor passes the PMU "
                             "through and reports the true CPU model");
  if (sanity.counts_fault)
    note(&health->counters, &why);
  note(&health->topdown, &why);
}

/* Whether the quantity is worked out in the counter's group, and came out unknown. */
static bool is_lost(const struct scope_counts *counts, const struct plan_node *counter,
                    enum quantity quantity) {
  const struct plan_group *group = &counts->plan->groups[counter->group];
  return plan_group_of(counts->plan, group->pmu, quantity) == group &&
         isnan(scope_counts_value(counts, group->pmu, quantity));
}

static bool is_level_1_lost(const struct scope_counts *counts, const struct plan_node *counter) {
  const struct plan_group *group = &counts->plan->groups[counter->group];
  if (scope_counts_value(counts, group->pmu, QUANTITY_SLOTS) == 0)
    return false;
  tree_for_each (share, counts->plan->tree)
    if (share->level == 1 && plan_group_of_share(counts->plan, group->pmu, share) == group &&
        isnan(scope_counts_share(counts, group->pmu, share)))
      return true;
  return false;
}

bool counter_health_note_dead(struct counter_health *health, const struct scope_counts *counts,
                              int node, struct diagnosis *ret_why) {
  const struct plan_node *counter = &counts->plan->nodes[node];
  diagnosis_set(ret_why, FEATURE_BROKEN,
                "the counter of %s stands still, so what needs it is withheld", counter->name);
  diagnosis_set_remedy(ret_why, "in a virtual machine, have the hypervisor allow that event and "
                                "leave the guest all the counters that it offers");
  bool lost_ipc =
      is_lost(counts, counter, QUANTITY_CYCLES) || is_lost(counts, counter, QUANTITY_INSTRUCTIONS);
  bool lost_level_1 = is_level_1_lost(counts, counter);
  if (lost_ipc)
    note(&health->counters, ret_why);
  if (lost_level_1)
    note(&health->topdown, ret_why);
  return lost_ipc || lost_level_1;
}
