/* Plans the Event and Metric lines. Counters are scarce, so an event that is counted already is
 * counted again only where a line groups it with others. */
#include "counters/planner.h"

#include <errno.h>
#include <string.h>

#define NO_GROUP (-1)

/* One name of a line, on each PMU that has it. */
struct wanted {
  const char *name;
  bool is_seconds;
  unsigned pmus;              /* a bit for each */
  int nodes[PMU_INDEX_COUNT]; /* filled in at once for a model's own count */
  struct event_code codes[PMU_INDEX_COUNT];
};

static bool has_pmu(unsigned pmus, int pmu) {
  return pmus >> pmu & 1;
}

static bool needs_counter(const struct wanted *wanted, int pmu) {
  return has_pmu(wanted->pmus, pmu) && wanted->nodes[pmu] == NO_NODE;
}

static int find_quantity(const struct plan *plan, int pmu, const char *name) {
  for (enum quantity quantity = 0; quantity < QUANTITY_COUNT; quantity++)
    if (strcasecmp(quantity_names[quantity], name) == 0)
      return plan->quantities[pmu][quantity];
  return NO_NODE;
}

static int resolve(struct planner *planner, const char *name, bool in_metric, struct wanted *ret) {
  *ret = (struct wanted){.name = name, .is_seconds = in_metric && strcasecmp(name, "seconds") == 0};
  for (int pmu = 0; pmu < PMU_INDEX_COUNT; pmu++) {
    int error =
        ret->is_seconds ? -ENOENT : planner_find_event(planner, pmu, name, &ret->codes[pmu]);
    if (error < 0 && error != -ENOENT)
      return error;
    /* Where the kernel lists slots but refuses it, the model's own way to count it still works. */
    bool prefer_model = error < 0 || (in_metric && strcasecmp(name, "slots") == 0);
    ret->nodes[pmu] = prefer_model ? find_quantity(planner->plan, pmu, name) : NO_NODE;
    if (error == 0 || ret->nodes[pmu] != NO_NODE)
      ret->pmus |= 1U << pmu;
  }
  return ret->pmus || ret->is_seconds ? 0 : planner_explain_missing(planner, name);
}

static int find_group_with_all(const struct planner *planner, int pmu, const struct wanted *wanted,
                               size_t count) {
  for (int group = 0; group < (int)planner->plan->group_count; group++) {
    bool has_all = planner->plan->groups[group].pmu == pmu;
    for (size_t i = 0; has_all && i < count; i++)
      has_all = !needs_counter(&wanted[i], pmu) ||
                planner_find_counter(planner, group, &wanted[i].codes[pmu]) != NO_NODE;
    if (has_all)
      return group;
  }
  return NO_GROUP;
}

/* With `together`, the events end up in one group; otherwise only those that are new. */
static int place(struct planner *planner, int pmu, const char *group_name, struct wanted *wanted,
                 size_t count, bool together) {
  int shared = find_group_with_all(planner, pmu, wanted, count), own = NO_GROUP;
  for (size_t i = 0; i < count; i++) {
    if (!needs_counter(&wanted[i], pmu))
      continue;
    int group = shared;
    if (group == NO_GROUP && !together)
      group = find_group_with_all(planner, pmu, &wanted[i], 1);
    if (group == NO_GROUP && own == NO_GROUP) {
      own = planner_add_group(planner, pmu, group_name, true);
      if (own < 0)
        return own;
    }
    int node = planner_count(planner, group == NO_GROUP ? own : group, wanted[i].name,
                             &wanted[i].codes[pmu]);
    if (node < 0)
      return node;
    wanted[i].nodes[pmu] = node;
  }
  return 0;
}

static int place_everywhere(struct planner *planner, const char *group_name, struct wanted *wanted,
                            size_t count, bool together) {
  int error = 0;
  for (int pmu = 0; error == 0 && pmu < PMU_INDEX_COUNT; pmu++)
    error = place(planner, pmu, group_name, wanted, count, together);
  return error;
}

/* Takes over `formula`, unless it fails. */
static int add_output(struct plan *plan, const char *name, bool is_metric, struct formula formula,
                      const struct wanted *wanted) {
  if (array_reserve(&plan->outputs, &plan->output_capacity, plan->output_count + 1,
                    sizeof *plan->outputs) < 0)
    return -ENOMEM;
  struct plan_output *output = &plan->outputs[plan->output_count++];
  *output = (struct plan_output){.name = name, .is_metric = is_metric, .formula = formula};
  for (size_t i = 0; i < formula.names.count; i++) {
    output->operands[i].is_seconds = wanted[i].is_seconds;
    memcpy(output->operands[i].nodes, wanted[i].nodes, sizeof wanted[i].nodes);
  }
  return 0;
}

static bool has_output(const struct plan *plan, const char *name, bool is_metric) {
  for (size_t i = 0; i < plan->output_count; i++)
    if (plan->outputs[i].is_metric == is_metric && plan_same_series(plan->outputs[i].name, name))
      return true;
  return false;
}

static int add_event_output(struct plan *plan, const struct wanted *wanted) {
  struct formula identity = {0};
  struct problem problem;
  if (has_output(plan, wanted->name, false))
    return 0;
  int error = formula_parse("count", &identity, &problem);
  if (error == 0)
    error = add_output(plan, wanted->name, false, identity, wanted);
  if (error < 0)
    formula_deinit(&identity);
  return error;
}

static int add_event_line(struct planner *planner, const struct string_list *names) {
  struct wanted wanted[GROUP_EVENTS_MAX];
  struct plan_mark mark = planner_mark(planner);
  size_t count = 0;
  for (size_t i = 0; i < names->count; i++) {
    int error = -ENOSPC;
    diagnosis_set(&planner->why, FEATURE_BROKEN, "its group has over %d events", GROUP_EVENTS_MAX);
    if (count < GROUP_EVENTS_MAX)
      error = resolve(planner, names->items[i], false, &wanted[count]);
    if (error == 0)
      count++;
    else if (planner_leave_out(planner, mark, error, "Event", names->items[i]) < 0)
      return -ENOMEM;
  }
  if (count == 0)
    return 0;
  int error = place_everywhere(planner, wanted[0].name, wanted, count, true);
  if (error < 0)
    return planner_leave_out(planner, mark, error, "Event", wanted[0].name);
  for (size_t i = 0; error == 0 && i < count; i++)
    error = add_event_output(planner->plan, &wanted[i]);
  return error;
}

/* On a hybrid CPU, a ratio must not take one event from the P-cores and another from all cores. */
static int keep_common_pmus(struct planner *planner, struct wanted *wanted, size_t count) {
  const unsigned software = 1U << PMU_SOFTWARE;
  unsigned common = ~software;
  for (size_t i = 0; i < count; i++)
    if (wanted[i].pmus & ~software)
      common &= wanted[i].pmus;
  if (!common) {
    diagnosis_set(&planner->why, FEATURE_BROKEN, "no one kind of core has all its events");
    return -ENOENT;
  }
  for (size_t i = 0; i < count; i++) {
    wanted[i].pmus &= common | software;
    for (int pmu = 0; pmu < PMU_INDEX_COUNT; pmu++)
      if (!has_pmu(wanted[i].pmus, pmu))
        wanted[i].nodes[pmu] = NO_NODE;
  }
  return 0;
}

static int place_metric(struct planner *planner, const char *name, struct formula formula) {
  struct wanted wanted[FORMULA_NAMES_MAX];
  size_t count = formula.names.count;
  int error = 0;
  if (has_output(planner->plan, name, true)) {
    diagnosis_set(&planner->why, FEATURE_BROKEN, "an earlier Metric has that name");
    return -EEXIST;
  }
  for (size_t i = 0; error == 0 && i < count; i++)
    error = resolve(planner, formula.names.items[i], true, &wanted[i]);
  if (error == 0)
    error = keep_common_pmus(planner, wanted, count);
  if (error == 0)
    error = place_everywhere(planner, name, wanted, count, false);
  return error < 0 ? error : add_output(planner->plan, name, true, formula, wanted);
}

static int add_metric(struct planner *planner, const struct user_metric *metric) {
  struct plan_mark mark = planner_mark(planner);
  struct formula formula = {0};
  struct problem problem;
  int error = formula_parse(metric->formula, &formula, &problem);
  if (error < 0)
    diagnosis_set(&planner->why, FEATURE_BROKEN, "%s", problem.text);
  else
    error = place_metric(planner, metric->name, formula);
  if (error == 0)
    return 0;
  formula_deinit(&formula);
  return planner_leave_out(planner, mark, error, "Metric", metric->name);
}

int planner_add_users(struct planner *planner) {
  const struct counter_options *options = planner->request->options;
  int error = 0;
  for (size_t i = 0; error == 0 && i < options->group_count; i++)
    error = add_event_line(planner, &options->groups[i]);
  for (size_t i = 0; error == 0 && i < options->metric_count; i++)
    error = add_metric(planner, &options->metrics[i]);
  return error;
}
