#include "counters/verdict.h"

#include "base/clock.h"

#include <errno.h>

/* A target that ran for less may simply have missed its turn. */
#define STARVED_NS_MIN (100.0 * NS_PER_MS)

static void describe_topdown(const struct plan *plan, const struct catalog *catalog,
                             struct diagnosis *ret) {
  const struct event_source *source = catalog_source(catalog, 0, false);
  const struct plan_group *group = plan_topdown_group(plan, 0);
  if (!source) {
    catalog_explain_no_pmu(ret);
  } else if (!group || group->count == 0) {
    diagnosis_set(ret, SIGNAL_UNSUPPORTED, "no top-down events are known for %s",
                  catalog_describe(catalog));
    diagnosis_set_remedy(ret, "if this CPU has them, describe them in a Model file");
  } else {
    bool has_level_2 = plan->quantities[0][QUANTITY_HEAVY_OPERATIONS] != NO_NODE;
    bool has_part = plan->quantities[0][QUANTITY_FETCH_LATENCY] != NO_NODE;
    diagnosis_set(ret, SIGNAL_WORKING, "%s, by model %s, in a group led by %s%s",
                  has_level_2 ? "levels 1 and 2"
                  : has_part  ? "level 1 and part of level 2"
                              : "level 1",
                  source->model->name, plan->nodes[group->counters[0]].name,
                  source->is_hybrid ? ", on the P-cores" : "");
  }
}

struct verdict verdict_begin(const struct plan *plan, const struct catalog *catalog) {
  struct verdict verdict = {0};
  diagnosis_set(&verdict.counters, SIGNAL_WORKING, "%s",
                catalog_pmu_count(catalog) ? "hardware and software events"
                                           : "software events only");
  describe_topdown(plan, catalog, &verdict.topdown);
  return verdict;
}

static void note(struct diagnosis *signal, const struct diagnosis *why) {
  if (signal->state == SIGNAL_WORKING)
    *signal = *why;
}

void verdict_stop(struct verdict *verdict, const struct diagnosis *why) {
  note(&verdict->counters, why);
  note(&verdict->topdown, why);
}

void verdict_note_troubles(struct verdict *verdict, struct troubles *troubles) {
  if (!troubles->any)
    return;
  if (verdict->counters.state != SIGNAL_WORKING && !troubles->logged)
    troubles_log(&troubles->first);
  troubles->logged = true;
  note(&verdict->counters, &troubles->first);
}

static bool feeds_level_1(const struct plan *plan, size_t group) {
  for (enum quantity part = QUANTITY_LEVEL_1; part < QUANTITY_LEVEL_2; part++) {
    int node = plan->quantities[plan->groups[group].unit][part];
    if (node != NO_NODE && (size_t)plan->nodes[node].group == group)
      return true;
  }
  return false;
}

static void explain_refusal(const struct watch *watch, size_t index, size_t descriptors_needed,
                            struct diagnosis *ret) {
  const struct plan_group *group = &watch->plan->groups[index];
  const struct refusal *refusal = &watch->refusals[index];
  const char *event = watch->plan->nodes[refusal->node].name;
  perf_explain(refusal->error, refusal->error == -EMFILE ? "counting" : event, watch->target.kind,
               descriptors_needed, ret);
  if (!group->is_users)
    return;
  ret->state = SIGNAL_BROKEN;
  if (refusal->error == -EINVAL && refusal->node != group->counters[0])
    diagnosis_set_remedy(ret,
                         "the group of \"%s\" may need more counters than the PMU has; put its "
                         "events on separate Event lines",
                         plan_group_name(group));
}

/* A refusal of the event itself, which the reason for another would not explain. */
static void log_if_hidden(const struct verdict *verdict, struct refusal *refusal,
                          const struct diagnosis *why) {
  bool is_particular =
      refusal->error == -EINVAL || refusal->error == -ENOENT || refusal->error == -EOPNOTSUPP;
  if (is_particular && verdict->counters.state != SIGNAL_WORKING &&
      refusal->error != refusal->logged_error)
    troubles_log(why);
  refusal->logged_error = refusal->error;
}

void verdict_note_refusals(struct verdict *verdict, struct watch *watch,
                           size_t descriptors_needed) {
  for (size_t i = 0; i < watch->plan->group_count; i++) {
    int error = watch->refusals[i].error;
    struct diagnosis why;
    /* That CPU has just gone offline. */
    if (error == 0 || (error == -ENODEV && watch->refusals[i].sites < watch->site_count))
      continue;
    explain_refusal(watch, i, descriptors_needed, &why);
    if (watch->plan->groups[i].is_users)
      log_if_hidden(verdict, &watch->refusals[i], &why);
    /* Without the PMU's events the kernel's own are still counted. */
    if (why.state == SIGNAL_BROKEN || watch->plan->groups[i].unit == UNIT_SOFTWARE) {
      verdict->refusal = verdict->counters.state == SIGNAL_WORKING ? error : verdict->refusal;
      note(&verdict->counters, &why);
    }
    if (feeds_level_1(watch->plan, i))
      note(&verdict->topdown, error == verdict->refusal ? &verdict->counters : &why);
  }
}

void verdict_note_starvation(struct verdict *verdict, const struct tally *tally) {
  for (size_t i = 0; i < tally->plan->group_count; i++) {
    const struct tally_group *sum = &tally->groups[i];
    struct diagnosis why;
    if (sum->incomplete || sum->enabled_ns < STARVED_NS_MIN ||
        sum->scaled_ns >= COVERAGE_MIN * sum->enabled_ns)
      continue;
    diagnosis_set(&why, SIGNAL_BROKEN, "the group \"%s\" is open but gets no counters",
                  plan_group_name(&tally->plan->groups[i]));
    diagnosis_set_remedy(&why, "stop what else pins counters, free one with `sysctl "
                               "kernel.nmi_watchdog=0`, or count fewer events in a group");
    note(&verdict->counters, &why);
    if (feeds_level_1(tally->plan, i))
      note(&verdict->topdown, &why);
  }
}

void verdict_note_doubt(struct verdict *verdict, struct doubt doubt) {
  struct diagnosis why;
  if (!doubt_withholds_topdown(doubt))
    return;
  diagnosis_set(&why, SIGNAL_BROKEN, "implausible counts are withheld: %s",
                doubt.counts ? doubt.counts : doubt.topdown);
  diagnosis_set_remedy(&why, "in a virtual machine, check that the hypervisor passes the PMU "
                             "through and reports the true CPU model");
  if (doubt.counts)
    note(&verdict->counters, &why);
  note(&verdict->topdown, &why);
}
