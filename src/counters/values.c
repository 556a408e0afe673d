#include "counters/values.h"

#include "base/clock.h"

#include <math.h>

struct writer {
  struct sheet *sheet;
  const struct scope *scope;
  const struct tally *tally;
  double tsc_hz;
  bool detailed; /* beyond level 1 and IPC */
};

/* Top-down in slots, which add up over different kinds of core. */
struct breakdown {
  double slots;
  double parts[QUANTITY_CAUSES]; /* levels 1 and 2 */
  double frontend_stalled_cpus;
};

static double clamp(double value, double highest) {
  return isnan(value) || isnan(highest) ? NAN : LARGER(0, SMALLER(value, highest));
}

static void add(const struct writer *writer, enum counter_family family, const char *name,
                double value) {
  sheet_add(writer->sheet, writer->scope, family, name, value);
}

/* A user's Event or Metric of the same name takes the place of ours. */
static void add_builtin(const struct writer *writer, enum counter_family family, const char *name,
                        double value) {
  const struct plan *plan = writer->tally->plan;
  for (size_t i = 0; i < plan->output_count; i++)
    if (plan->outputs[i].is_metric == (family == COUNTER_METRIC) &&
        plan_same_series(plan->outputs[i].name, name))
      return;
  add(writer, family, name, value);
}

/* Reference cycles tick at the TSC's rate whenever the CPU is not halted. */
static double busy_cpus(const struct writer *writer, double ref_cycles, double share_of_scope) {
  const struct tally *tally = writer->tally;
  bool from_pmu = !isnan(ref_cycles) && writer->tsc_hz > 0 && !tally->user_only;
  return (from_pmu ? ref_cycles / writer->tsc_hz * NS_PER_S : tally->busy_ns * share_of_scope) /
         tally->elapsed_ns;
}

static void add_unit_slots(const struct writer *writer, int unit, struct breakdown *breakdown) {
  const struct tally *tally = writer->tally;
  double slots = tally_value(tally, unit, QUANTITY_SLOTS), shares[QUANTITY_CAUSES] = {0}, sum = 0;
  if (slots == 0)
    return;
  for (enum quantity part = QUANTITY_LEVEL_1; part < QUANTITY_CAUSES; part++) {
    bool is_level_1 = quantity_is_level_1(part);
    double highest = is_level_1 ? 1 : shares[part - QUANTITY_LEVEL_2 + QUANTITY_LEVEL_1];
    shares[part] = clamp(tally_value(tally, unit, part), highest);
    if (is_level_1 && !tally_has(tally, unit, part))
      shares[part] = 0;
    sum += is_level_1 ? shares[part] : 0;
  }
  breakdown->slots += slots;
  for (enum quantity part = QUANTITY_LEVEL_1; part < QUANTITY_CAUSES; part++)
    breakdown->parts[part] += slots * shares[part] / sum;
  double of_cycles =
      tally_value(tally, unit, QUANTITY_CYCLES) / tally_total(tally, QUANTITY_CYCLES);
  breakdown->frontend_stalled_cpus +=
      shares[QUANTITY_FRONTEND_BOUND] / sum *
      busy_cpus(writer, tally_value(tally, unit, QUANTITY_REF_CYCLES),
                isnan(of_cycles) ? 1 : of_cycles);
}

static bool any_unit_has(const struct tally *tally, enum quantity quantity) {
  for (int unit = 0; unit < PMUS_MAX; unit++)
    if (tally_has(tally, unit, quantity))
      return true;
  return false;
}

static void add_level_2(const struct writer *writer, const struct breakdown *breakdown) {
  for (enum quantity part = QUANTITY_LEVEL_2; part < QUANTITY_CAUSES; part++) {
    double own = breakdown->parts[part];
    double rest = breakdown->parts[part - QUANTITY_LEVEL_2 + QUANTITY_LEVEL_1] - own;
    add(writer, COUNTER_TOPDOWN_L2, quantity_names[part].own, 100 * (own / breakdown->slots));
    add(writer, COUNTER_TOPDOWN_L2, quantity_names[part].derived, 100 * (rest / breakdown->slots));
  }
}

static void add_topdown(const struct writer *writer) {
  struct breakdown breakdown = {0};
  bool with_counts = writer->scope->kind != SCOPE_CPU;
  for (int unit = 0; unit < PMUS_MAX; unit++)
    if (tally_has(writer->tally, unit, QUANTITY_SLOTS))
      add_unit_slots(writer, unit, &breakdown);
  if (!any_unit_has(writer->tally, QUANTITY_SLOTS) || isnan(breakdown.parts[QUANTITY_RETIRING]))
    return;
  for (enum quantity part = QUANTITY_LEVEL_1; part < QUANTITY_LEVEL_2; part++) {
    if (!any_unit_has(writer->tally, part))
      continue;
    add(writer, COUNTER_TOPDOWN, quantity_names[part].own,
        100 * (breakdown.parts[part] / breakdown.slots));
    if (with_counts)
      add_builtin(writer, COUNTER_EVENT, quantity_names[part].derived, breakdown.parts[part]);
  }
  if (with_counts) {
    add_builtin(writer, COUNTER_EVENT, quantity_names[QUANTITY_SLOTS].own, breakdown.slots);
    add_builtin(writer, COUNTER_METRIC, "frontend_stalled_cpus", breakdown.frontend_stalled_cpus);
  }
  if (writer->detailed)
    add_level_2(writer, &breakdown);
}

static void add_frontend_causes(const struct writer *writer) {
  for (enum quantity cause = QUANTITY_CAUSES; cause < QUANTITY_COUNT; cause++) {
    double stalled = 0, cycles = 0;
    for (int unit = 0; unit < PMUS_MAX; unit++) {
      double own_cycles = tally_value(writer->tally, unit, QUANTITY_CYCLES);
      if (!tally_has(writer->tally, unit, cause) || own_cycles == 0)
        continue;
      stalled += own_cycles * clamp(tally_value(writer->tally, unit, cause), 1);
      cycles += own_cycles;
    }
    add(writer, COUNTER_FRONTEND, quantity_names[cause].own, 100 * (stalled / cycles));
  }
}

static bool sends_count(const struct writer *writer, enum quantity quantity) {
  if (quantity == QUANTITY_SLOTS || quantity == QUANTITY_CPU_TIME)
    return false;
  if (quantity_is_software_count(quantity))
    return writer->detailed || !any_unit_has(writer->tally, QUANTITY_CYCLES);
  return writer->scope->kind != SCOPE_CPU;
}

static void add_counts_and_rates(const struct writer *writer) {
  const struct tally *tally = writer->tally;
  for (enum quantity quantity = 0; quantity < QUANTITY_LEVEL_1; quantity++)
    if (sends_count(writer, quantity))
      add_builtin(writer, COUNTER_EVENT, quantity_names[quantity].own,
                  tally_total(tally, quantity));
  double cycles = tally_total(tally, QUANTITY_CYCLES);
  double ref_cycles = tally_total(tally, QUANTITY_REF_CYCLES);
  for (int unit = 0; unit < PMUS_MAX; unit++)
    if (tally->has_unit[unit] && !tally_has(tally, unit, QUANTITY_REF_CYCLES))
      ref_cycles = NAN;
  add_builtin(writer, COUNTER_METRIC, "ipc", tally_total(tally, QUANTITY_INSTRUCTIONS) / cycles);
  add_builtin(writer, COUNTER_METRIC, "busy_cpus", busy_cpus(writer, ref_cycles, 1));
  if (writer->detailed && writer->tsc_hz > 0)
    add_builtin(writer, COUNTER_METRIC, "ghz", cycles / ref_cycles * writer->tsc_hz / 1e9);
}

static void add_user_outputs(const struct writer *writer) {
  const struct tally *tally = writer->tally;
  for (size_t i = 0; i < tally->plan->output_count; i++) {
    const struct plan_output *output = &tally->plan->outputs[i];
    double operands[FORMULA_NAMES_MAX];
    for (size_t j = 0; j < output->formula.names.count; j++)
      operands[j] = output->operands[j].is_seconds ? tally->elapsed_ns / NS_PER_S
                                                   : tally_sum(tally, output->operands[j].nodes);
    add(writer, output->is_metric ? COUNTER_METRIC : COUNTER_EVENT, output->name,
        formula_evaluate(&output->formula, operands));
  }
}

/* Groups of one name, as on the two PMUs of a hybrid CPU, share a value: the first writes it. */
static void add_coverage(const struct writer *writer, size_t index) {
  const struct plan *plan = writer->tally->plan;
  const char *name = plan->groups[index].coverage_name;
  struct tally_group sum = {0};
  for (size_t i = 0; i < plan->group_count; i++) {
    if (plan->groups[i].unit == UNIT_SOFTWARE ||
        !plan_same_series(plan->groups[i].coverage_name, name))
      continue;
    if (i < index)
      return;
    sum.sites += writer->tally->groups[i].sites;
    sum.enabled_ns += writer->tally->groups[i].enabled_ns;
    sum.running_ns += writer->tally->groups[i].running_ns;
  }
  if (sum.sites)
    add_builtin(writer, COUNTER_METRIC, name, sum.enabled_ns ? sum.running_ns / sum.enabled_ns : 1);
}

static void forget_hardware_counts(struct tally *tally) {
  const struct plan *plan = tally->plan;
  for (size_t i = 0; i < plan->node_count; i++)
    if (plan->groups[plan->nodes[i].group].unit != UNIT_SOFTWARE)
      tally->values[i] = NAN;
}

void values_add(struct sheet *sheet, const struct scope *scope, struct tally *tally,
                struct doubt doubt, double tsc_hz) {
  struct writer writer = {sheet, scope, tally, tsc_hz,
                          scope->kind == SCOPE_ALL || scope->kind == SCOPE_SOCKET};
  if (doubt.counts)
    forget_hardware_counts(tally);
  if (!doubt_withholds_topdown(doubt))
    add_topdown(&writer);
  if (writer.detailed)
    add_frontend_causes(&writer);
  add_counts_and_rates(&writer);
  add_user_outputs(&writer);
  for (size_t i = 0; scope->kind != SCOPE_CPU && i < tally->plan->group_count; i++)
    if (tally->plan->groups[i].unit != UNIT_SOFTWARE)
      add_coverage(&writer, i);
}
