#include "counters/values.h"

#include "base/clock.h"

#include <math.h>

/* Entering and leaving a halt takes far less of the idle time than this. */
#define UNHALTED_IDLE_MAX 0.05
/* Arm's level 1 has no remainder, so it adds up only nearly. This close, it stays as Arm has it. */
#define UNSCALED_ERROR_MAX 0.01

struct writer {
  struct value_buffer *buffer;
  const struct scope *scope;
  const struct scope_counts *counts;
  double tsc_hz;
  bool detailed; /* beyond level 1 and IPC */
};

/* Top-down in slots, which add up over different kinds of core. */
struct breakdown {
  double slots;
  double parts[TREE_NODES_MAX]; /* levels 1 and 2 */
  double frontend_stalled_cpus;
};

static double clamp(double value, double highest) {
  return isnan(value) || isnan(highest) ? NAN : LARGER(0, SMALLER(value, highest));
}

static void add(const struct writer *writer, enum counter_family family, const char *name,
                double value) {
  value_buffer_add(writer->buffer, writer->scope, family, name, value);
}

/* A user's Event or Metric of the same name takes the place of ours. */
static void add_builtin(const struct writer *writer, enum counter_family family, const char *name,
                        double value) {
  const struct plan *plan = writer->counts->plan;
  for (size_t i = 0; i < plan->output_count; i++)
    if (plan->outputs[i].is_metric == (family == COUNTER_METRIC) &&
        plan_same_series(plan->outputs[i].name, name))
      return;
  add(writer, family, name, value);
}

/* NAN unless every kind of core in the scope has them. */
static double total_ref_cycles(const struct scope_counts *counts) {
  for (int pmu = 0; pmu < PMUS_MAX; pmu++)
    if (counts->has_pmu[pmu] && !scope_counts_has(counts, pmu, QUANTITY_REF_CYCLES))
      return NAN;
  return scope_counts_total(counts, QUANTITY_REF_CYCLES);
}

double values_ghz(const struct scope_counts *counts, double tsc_hz) {
  if (tsc_hz <= 0)
    return NAN;
  return scope_counts_total(counts, QUANTITY_CYCLES) / total_ref_cycles(counts) * tsc_hz / 1e9;
}

void values_add_l3_miss_latency(struct value_buffer *buffer, const struct scope *scope,
                                const struct scope_counts *counts, double tsc_hz, double cycles) {
  struct writer writer = {.buffer = buffer, .scope = scope, .counts = counts};
  /* No miss takes no time, so a 0 is an event that a hypervisor filters. */
  if (cycles > 0)
    add_builtin(&writer, COUNTER_METRIC, "l3_miss_latency_ns", cycles / values_ghz(counts, tsc_hz));
}

/* Reference cycles tick at the TSC's rate whenever the CPU is not halted. */
static double unhalted_ns(const struct writer *writer, double ref_cycles) {
  return writer->tsc_hz > 0 ? ref_cycles / writer->tsc_hz * NS_PER_S : NAN;
}

/* As with idle=poll, a cpu_dma_latency of 0, or a guest's haltpoll. */
static bool polls_when_idle(const struct writer *writer) {
  const struct scope_counts *counts = writer->counts;
  double idle_ns = counts->sites * counts->elapsed_ns - counts->busy_ns;
  double excess_ns = unhalted_ns(writer, total_ref_cycles(counts)) - counts->busy_ns;
  return counts->whole_cpus &&
         excess_ns > UNHALTED_IDLE_MAX * idle_ns + counts->sites * CPU_TIME_STEP_NS;
}

/* The PMU's measure is the finer one, where it means the same as the scheduler's. */
static double busy_cpus(const struct writer *writer, double ref_cycles, double share_of_scope) {
  const struct scope_counts *counts = writer->counts;
  double busy_ns = unhalted_ns(writer, ref_cycles);
  if (isnan(busy_ns) || counts->user_only || polls_when_idle(writer))
    busy_ns = counts->busy_ns * share_of_scope;
  return busy_ns / counts->elapsed_ns;
}

/* Fills in levels 1 and 2, each share within its parent. Returns what to divide them by. */
static double clamp_shares(const struct scope_counts *counts, int pmu, double ret[TREE_NODES_MAX]) {
  double sum = 0;
  bool clamped = false;
  tree_for_each (node, counts->plan->tree) {
    double highest = node->parent ? ret[node->parent->index] : 1;
    if (node->level > 2 || (node->optional && !scope_counts_has_share(counts, pmu, node)))
      continue;
    if (node->remainder_of)
      ret[node->index] = highest - ret[node->remainder_of->index];
    else
      ret[node->index] = clamp(scope_counts_share(counts, pmu, node), highest);
    if (node->level > 1)
      continue;
    sum += ret[node->index];
    if (ret[node->index] != scope_counts_share(counts, pmu, node))
      clamped = true;
  }
  return !clamped && fabs(sum - 1) <= UNSCALED_ERROR_MAX ? 1 : sum;
}

static void add_pmu_slots(const struct writer *writer, int pmu, struct breakdown *breakdown) {
  const struct scope_counts *counts = writer->counts;
  const struct tree *tree = counts->plan->tree;
  double slots = scope_counts_value(counts, pmu, QUANTITY_SLOTS);
  if (slots == 0)
    return;
  double shares[TREE_NODES_MAX] = {0};
  double whole = clamp_shares(counts, pmu, shares);
  breakdown->slots += slots;
  for (size_t i = 0; i < tree->count; i++)
    breakdown->parts[i] += slots * shares[i] / whole;
  double of_cycles = scope_counts_value(counts, pmu, QUANTITY_CYCLES) /
                     scope_counts_total(counts, QUANTITY_CYCLES);
  breakdown->frontend_stalled_cpus +=
      shares[tree->frontend_bound->index] / whole *
      busy_cpus(writer, scope_counts_value(counts, pmu, QUANTITY_REF_CYCLES),
                isnan(of_cycles) ? 1 : of_cycles);
}

static bool any_pmu_has(const struct scope_counts *counts, enum quantity quantity) {
  for (int pmu = 0; pmu < PMUS_MAX; pmu++)
    if (scope_counts_has(counts, pmu, quantity))
      return true;
  return false;
}

static bool any_pmu_has_share(const struct scope_counts *counts, const struct tree_node *node) {
  for (int pmu = 0; pmu < PMUS_MAX; pmu++)
    if (scope_counts_has_share(counts, pmu, node))
      return true;
  return false;
}

static void add_share_of_slots(const struct writer *writer, const struct breakdown *breakdown,
                               const struct tree_node *node) {
  add(writer, node->family, node->name, 100 * (breakdown->parts[node->index] / breakdown->slots));
}

static void add_levels_1_and_2(const struct writer *writer) {
  const struct tree *tree = writer->counts->plan->tree;
  struct breakdown breakdown = {0};
  bool with_counts = writer->scope->kind != SCOPE_CPU;
  for (int pmu = 0; pmu < PMUS_MAX; pmu++)
    if (scope_counts_has(writer->counts, pmu, QUANTITY_SLOTS))
      add_pmu_slots(writer, pmu, &breakdown);
  if (!any_pmu_has(writer->counts, QUANTITY_SLOTS) || isnan(breakdown.parts[tree->retiring->index]))
    return;
  tree_for_each (node, tree) {
    if (node->level > 1 || !any_pmu_has_share(writer->counts, node))
      continue;
    add_share_of_slots(writer, &breakdown, node);
    if (with_counts)
      add_builtin(writer, COUNTER_EVENT, node->slots_name, breakdown.parts[node->index]);
  }
  if (with_counts) {
    add_builtin(writer, COUNTER_EVENT, quantity_names[QUANTITY_SLOTS], breakdown.slots);
    add_builtin(writer, COUNTER_METRIC, "frontend_stalled_cpus", breakdown.frontend_stalled_cpus);
  }
  tree_for_each (node, tree)
    if (node->level == 2 && writer->detailed)
      add_share_of_slots(writer, &breakdown, node);
}

static void add_share_of_cycles(const struct writer *writer, const struct tree_node *node) {
  double stalled = 0, cycles = 0;
  for (int pmu = 0; pmu < PMUS_MAX; pmu++) {
    double own_cycles = scope_counts_value(writer->counts, pmu, QUANTITY_CYCLES);
    if (!scope_counts_has_share(writer->counts, pmu, node) || own_cycles == 0)
      continue;
    stalled += own_cycles * clamp(scope_counts_share(writer->counts, pmu, node), 1);
    cycles += own_cycles;
  }
  add(writer, node->family, node->name, 100 * (stalled / cycles));
}

static void add_level_3(const struct writer *writer) {
  tree_for_each (node, writer->counts->plan->tree)
    if (node->level == 3)
      add_share_of_cycles(writer, node);
}

static bool sends_count(const struct writer *writer, enum quantity quantity) {
  if (quantity == QUANTITY_SLOTS || quantity == QUANTITY_METRIC_SLOTS ||
      quantity == QUANTITY_L3_MISS_CYCLES || quantity == QUANTITY_CPU_TIME)
    return false;
  if (quantity_is_software_count(quantity))
    return writer->detailed || !any_pmu_has(writer->counts, QUANTITY_CYCLES);
  return writer->scope->kind != SCOPE_CPU;
}

static void add_counts_and_rates(const struct writer *writer) {
  const struct scope_counts *counts = writer->counts;
  for (enum quantity quantity = 0; quantity < QUANTITY_COUNT; quantity++)
    if (sends_count(writer, quantity))
      add_builtin(writer, COUNTER_EVENT, quantity_names[quantity],
                  scope_counts_total(counts, quantity));
  double cycles = scope_counts_total(counts, QUANTITY_CYCLES);
  double instructions = scope_counts_total(counts, QUANTITY_INSTRUCTIONS);
  /* A CPU that runs a guest is busy, whether or not the PMU counts there. */
  double ref_cycles = counts->excludes_guests ? NAN : total_ref_cycles(counts);
  add_builtin(writer, COUNTER_METRIC, "ipc", instructions / cycles);
  add_builtin(writer, COUNTER_METRIC, "busy_cpus", busy_cpus(writer, ref_cycles, 1));
  if (!writer->detailed)
    return;
  add_builtin(writer, COUNTER_METRIC, "ghz", values_ghz(counts, writer->tsc_hz));
  values_add_l3_miss_latency(writer->buffer, writer->scope, counts, writer->tsc_hz,
                             scope_counts_value(counts, 0, QUANTITY_L3_MISS_CYCLES));
}

static void add_user_outputs(const struct writer *writer) {
  const struct scope_counts *counts = writer->counts;
  for (size_t i = 0; i < counts->plan->output_count; i++) {
    const struct plan_output *output = &counts->plan->outputs[i];
    double operands[FORMULA_NAMES_MAX];
    for (size_t j = 0; j < output->formula.names.count; j++)
      operands[j] = output->operands[j].is_seconds
                        ? counts->elapsed_ns / NS_PER_S
                        : scope_counts_sum(counts, output->operands[j].nodes);
    add(writer, output->is_metric ? COUNTER_METRIC : COUNTER_EVENT, output->name,
        formula_evaluate(&output->formula, operands));
  }
}

/* Groups of one name, as on the two PMUs of a hybrid CPU, share a value: the first writes it. */
static void add_coverage(const struct writer *writer, size_t index) {
  const struct plan *plan = writer->counts->plan;
  const struct plan_group *group = &plan->groups[index];
  for (size_t i = 0; i < index; i++)
    if (plan->groups[i].pmu != PMU_SOFTWARE &&
        plan_same_series(plan->groups[i].coverage_name, group->coverage_name))
      return;
  add_builtin(writer, COUNTER_METRIC, group->coverage_name,
              scope_counts_coverage(writer->counts, plan_group_name(group)));
}

static void forget_hardware_counts(struct scope_counts *counts) {
  const struct plan *plan = counts->plan;
  for (size_t i = 0; i < plan->node_count; i++)
    if (plan->groups[plan->nodes[i].group].pmu != PMU_SOFTWARE)
      counts->values[i] = NAN;
}

void values_add(struct value_buffer *buffer, const struct scope *scope, struct scope_counts *counts,
                struct sanity sanity, double tsc_hz) {
  struct writer writer = {.buffer = buffer,
                          .scope = scope,
                          .counts = counts,
                          .tsc_hz = tsc_hz,
                          .detailed = scope->kind == SCOPE_ALL || scope->kind == SCOPE_SOCKET};
  if (sanity.counts_fault)
    forget_hardware_counts(counts);
  if (!sanity_withholds_topdown(sanity))
    add_levels_1_and_2(&writer);
  if (writer.detailed)
    add_level_3(&writer);
  add_counts_and_rates(&writer);
  add_user_outputs(&writer);
  for (size_t i = 0; scope->kind != SCOPE_CPU && i < counts->plan->group_count; i++)
    if (counts->plan->groups[i].pmu != PMU_SOFTWARE)
      add_coverage(&writer, i);
}
