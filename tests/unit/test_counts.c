/* The arithmetic from readings to values, on a Sapphire Rapids guest that is only described. */
#include "unit.h"

#include "counters/libpfm.h"
#include "counters/values.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SECOND_NS 1e9

static struct catalog *catalog;
static struct plan plan;
static struct scope_counts counts;
static struct value_buffer buffer;
static struct sanity last_proven;

static int set_up(__attribute__((unused)) void **state) {
  static const struct counter_options options = {.enable = true};
  const struct cpu_id cpu = {.signature = "GenuineIntel-6-8F-8", .is_x86 = true};
  char devices[] = "/tmp/cpustall-pmus-XXXXXX", folder[64], type[64];
  assert_non_null(mkdtemp(devices));
  snprintf(folder, sizeof folder, "%s/cpu", devices);
  snprintf(type, sizeof type, "%s/cpu/type", devices);
  assert_int_equal(mkdir(folder, 0700), 0);
  FILE *file = fopen(type, "w");
  assert_true(file && fputs("4\n", file) >= 0 && fclose(file) == 0);
  assert_int_equal(catalog_create_for(&options, &cpu, devices, &catalog), 0);
  assert_true(remove(type) == 0 && remove(folder) == 0 && remove(devices) == 0);
  assert_int_equal(
      plan_init(&plan, &(struct plan_request){.catalog = catalog, .options = &options}), 0);
  return scope_counts_init(&counts, &plan);
}

static int tear_down(__attribute__((unused)) void **state) {
  last_proven = (struct sanity){0};
  value_buffer_deinit(&buffer);
  scope_counts_deinit(&counts);
  plan_deinit(&plan);
  catalog_destroy(catalog);
  return 0;
}

static double uniform(uint64_t *seed) {
  return (double)(unit_random(seed) >> 11) / 0x1p53;
}

struct load {
  double slots, frontend, backend, retiring; /* the last three are shares */
  double running;                            /* a share of the interval */
  double busy_ns;
};

static double true_count(const char *event, const struct load *load) {
  const struct {
    const char *name;
    double of_slots;
  } events[] = {{"TOPDOWN.SLOTS_P", 1},
                {"IDQ_UOPS_NOT_DELIVERED.CORE", load->frontend},
                {"TOPDOWN.BACKEND_BOUND_SLOTS", load->backend},
                {"TOPDOWN.MEMORY_BOUND_SLOTS", 0.3},
                {"UOPS_RETIRED.SLOTS", load->retiring},
                {"cycles", 1.0 / 6},
                {"instructions", 0.2}};
  for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
    if (strcmp(events[i].name, event) == 0)
      return events[i].of_slots * load->slots;
  return 0;
}

static struct sanity report(const struct load *loads, size_t count) {
  CLEANUP_FREE struct site_counts *site =
      calloc(1, sizeof *site + plan.group_count * sizeof *site->groups);
  scope_counts_begin(&counts, SECOND_NS);
  for (const struct load *load = loads; load < loads + count; load++) {
    for (size_t i = 0; i < plan.group_count; i++) {
      struct site_group *member = &site->groups[i];
      member->state = GROUP_READ;
      struct reading times = {.enabled_ns = SECOND_NS, .running_ns = SECOND_NS * load->running};
      member->delta = reading_subtract(&times, &(struct reading){0});
      for (size_t j = 0; j < plan.groups[i].count; j++)
        member->delta.counts[j] =
            load->running * true_count(plan.nodes[plan.groups[i].counters[j]].name, load);
    }
    site->busy_share = load->busy_ns / SECOND_NS;
    scope_counts_add(&counts, site);
  }
  scope_counts_finish(&counts, true, 0);
  value_buffer_begin(&buffer);
  struct sanity sanity = sanity_check(&counts, &last_proven, (struct sanity){0});
  values_add(&buffer, &(struct scope){0}, &counts, sanity, 0);
  return sanity;
}

static double value_of(const char *name) {
  for (size_t i = 0; i < buffer.count; i++)
    if (strcmp(buffer.values[i].name, name) == 0)
      return buffer.values[i].value;
  return NAN;
}

static void assert_near(double value, double expected) {
  if (!(fabs(value - expected) <= 1e-6 * fabs(expected) + 1e-9))
    fail_msg("%.12g is not %.12g", value, expected);
}

UNIT_TEST(each_interval_is_scaled_by_its_own_times) {
  uint64_t seed = 1;
  struct reading before = {.count = 1, .values = {UINT64_MAX - 5000000000}};
  for (int i = 0; i < 100000; i++) {
    uint64_t enabled = 1000000 + unit_random(&seed) % 10000000000, rate = unit_random(&seed) % 20;
    uint64_t running = enabled / 50 + unit_random(&seed) % (enabled - enabled / 50 + 1);
    struct reading now = {1,
                          before.enabled_ns + enabled,
                          before.running_ns + running,
                          {before.values[0] + running * rate}};
    struct delta delta = reading_subtract(&now, &before);
    assert_near(delta.counts[0] * delta_scale(&delta), (double)(enabled * rate));
    before = now;
  }
}

UNIT_TEST(no_enabled_time_is_zero_but_no_running_time_is_unknown) {
  struct reading before = {1, 100, 100, {50}};
  struct delta idle = reading_subtract(&before, &before);
  struct delta starved = reading_subtract(&(struct reading){1, 1000000, 101, {51}}, &before);
  struct delta fallen = reading_subtract(&(struct reading){1, 200, 200, {49}}, &before);
  assert_true(delta_scale(&idle) == 0);
  assert_true(isnan(delta_scale(&starved)));
  assert_true(isnan(delta_scale(&fallen)));
}

UNIT_TEST(level_1_sums_to_100_and_level_2_to_its_parents) {
  uint64_t seed = 2;
  for (int i = 0; i < 20000; i++) {
    struct load load = {1e9 * (1 + uniform(&seed)),
                        uniform(&seed),
                        uniform(&seed),
                        uniform(&seed),
                        0.02 + 0.98 * uniform(&seed),
                        0};
    double excess = load.frontend + load.backend + load.retiring - 1, sum = 0;
    struct sanity sanity = report(&load, 1);
    assert_true((sanity.topdown_fault != NULL) == (excess > 0.15) && !sanity.counts_fault);
    assert_near(value_of("ipc"), 1.2);
    for (size_t j = 0; j < buffer.count; j++) {
      const struct counter_value *value = &buffer.values[j];
      assert_true(value->family > COUNTER_FRONTEND || (value->value >= 0 && value->value <= 100));
      sum += value->family == COUNTER_TOPDOWN ? value->value : 0;
    }
    assert_near(sum, sanity.topdown_fault ? 0 : 100);
    if (!sanity.topdown_fault)
      assert_near(value_of("memory_bound") + value_of("core_bound"), value_of("backend_bound"));
  }
}

UNIT_TEST(a_scope_weighs_its_cpus_by_their_slots) {
  report((struct load[]){{9e9, 0.1, 0.4, 0.4, 0.25, 0}, {1e9, 0.6, 0.2, 0.1, 1, 0}}, 2);
  assert_near(value_of("frontend_bound"), 15);
  assert_near(value_of("slots"), 1e10);
  assert_near(value_of("coverage_topdown"), 0.625);
}

UNIT_TEST(a_cpu_that_got_no_turn_is_not_a_zero) {
  report((struct load[]){{6e9, 0.1, 0.4, 0.4, 1, 0}, {6e9, 0.1, 0.4, 0.4, 0, 0}}, 2);
  assert_near(value_of("slots"), 12e9);
  assert_near(value_of("coverage_topdown"), 0.5);
  report(&(struct load){6e9, 0.1, 0.4, 0.4, 0, 0}, 1);
  assert_true(isnan(value_of("slots")) && isnan(value_of("retiring")) && isnan(value_of("ipc")));
  assert_near(value_of("coverage_topdown"), 0);
}

UNIT_TEST(an_idle_scope_has_counts_of_zero_and_no_shares) {
  assert_false(sanity_withholds_topdown(report(&(struct load){.running = 1}, 1)));
  assert_true(value_of("slots_retiring") == 0 && value_of("frontend_stalled_cpus") == 0);
  assert_true(isnan(value_of("retiring")) && isnan(value_of("ipc")));
}

static bool sends(const char *name, struct load load) {
  report(&load, 1);
  return !isnan(value_of(name));
}

UNIT_TEST(a_lie_stands_until_an_interval_with_enough_counts_clears_it) {
  const struct load quiet = {600, 0.1, 0.4, 0.4, 1, 1e7}, lying = {600, 0.1, 0.4, 0.4, 1, 1e9};
  const struct load starved = {6e9, 0.1, 0.4, 0.4, 0, 1e9}, honest = {6e7, 0.1, 0.4, 0.4, 1, 1e7};
  assert_true(sends("ipc", quiet));
  assert_false(sends("ipc", lying));
  assert_false(sends("ipc", quiet) || sends("retiring", quiet));
  assert_false(sends("ipc", starved) || sends("ipc", quiet));
  assert_true(sends("ipc", honest) && sends("retiring", quiet));
}

UNIT_TEST(an_impossible_breakdown_stands_unless_it_came_from_few_counts) {
  const struct load quiet = {600, 0.1, 0.4, 0.4, 1, 0}, noisy = {600, 0.1, 0.4, 1.5, 1, 0};
  const struct load lying = {6e9, 0.1, 0.4, 1.5, 1, 1e9}, honest = {6e9, 0.1, 0.4, 0.4, 1, 1e9};
  assert_false(sends("retiring", noisy));
  assert_true(sends("retiring", quiet));
  assert_false(sends("retiring", lying) || sends("retiring", quiet));
  assert_true(sends("ipc", quiet));
  assert_true(sends("retiring", honest) && sends("retiring", quiet));
}

static double elapsed_ns(bool whole_cpus, double first_group_ns, double skew_ns) {
  scope_counts_begin(&counts, SECOND_NS);
  for (size_t i = 0; i < plan.group_count; i++)
    counts.groups[i] = (struct group_sum){.sites = 1, .enabled_ns = i ? 1.1e9 : first_group_ns};
  scope_counts_finish(&counts, whole_cpus, skew_ns);
  return counts.elapsed_ns;
}

UNIT_TEST(being_held_up_while_reading_leaves_the_interval_untimed) {
  assert_near(elapsed_ns(true, 1.1e9, 0.5e9), 1.1e9);
  assert_true(isnan(elapsed_ns(true, 5e9, 0)));
  assert_near(elapsed_ns(false, 0, 1e6), SECOND_NS);
  assert_true(isnan(elapsed_ns(false, 0, 0.5e9)));
}

static uint64_t add_count(const struct scope *scope, double count) {
  value_buffer_begin(&buffer);
  value_buffer_add(&buffer, scope, COUNTER_EVENT, "slots", count);
  assert_int_equal(value_buffer_finish(&buffer), 0);
  assert_int_equal(buffer.count, 1);
  return buffer.values[0].total;
}

UNIT_TEST(totals_only_rise_until_they_restart_before_2_to_the_62) {
  uint64_t seed = 3, total = add_count(&(struct scope){0}, 0x1p62 - 0x1p50), restarts = 0;
  for (int i = 0; i < 100000; i++) {
    uint64_t step = unit_random(&seed) >> 16, next = add_count(&(struct scope){0}, (double)step);
    bool restarted = total + step >= TOTAL_LIMIT;
    assert_int_equal(next, restarted ? step : total + step);
    restarts += restarted;
    total = next;
  }
  assert_true(restarts >= 2);
}

UNIT_TEST(an_interval_that_ran_out_of_memory_sends_nothing_and_adds_to_no_total) {
  const struct scope all = {0};
  add_count(&all, 5);
  value_buffer_begin(&buffer);
  value_buffer_add(&buffer, &all, COUNTER_EVENT, "slots", 100);
  value_buffer_add(&buffer, &all, COUNTER_TOPDOWN, "retiring", 40);
  buffer.out_of_memory = true;
  assert_int_equal(value_buffer_finish(&buffer), -ENOMEM);
  assert_int_equal(buffer.count, 0);
  assert_int_equal(add_count(&all, 1), 6);
}

UNIT_TEST(a_cgroup_keeps_its_totals_over_a_restart_but_not_for_ever) {
  const struct scope cgroup = {SCOPE_CGROUP, 0, "db"}, cpu = {SCOPE_CPU, 1, NULL};
  add_count(&cgroup, 5);
  add_count(&cpu, 7);
  assert_int_equal(add_count(&cgroup, 1), 6);
  for (int i = 0; i < TOTAL_TIMEOUT_INTERVALS; i++)
    value_buffer_begin(&buffer);
  assert_int_equal(add_count(&cgroup, 1), 1);
  assert_int_equal(add_count(&cpu, 1), 8);
}

UNIT_TEST(every_built_in_model_passes_the_checks_on_a_users) {
  for (const struct builtin_model *model = builtin_models; model->name; model++) {
    struct problem problem;
    yajl_val document;
    assert_int_equal(json_parse(model->text, strlen(model->text), &document, &problem), 0);
    /* That is the last check, and the models that are only extended have no CPUs. */
    if (model_check(document, &problem) < 0 && !strstr(problem.text, "needs \"cpus\""))
      fail_msg("%s: %s", model->name, problem.text);
    yajl_tree_free(document);
  }
}

/* It runs first, before anything has started libpfm4. */
UNIT_TEST(libpfm_leaves_the_environment_as_it_was) {
  struct libpfm_event event;
  assert_int_equal(setenv("LIBPFM_DISABLED_PMUS", "perf", 1), 0);
  char **before = environ;
  assert_int_equal(libpfm_encode(LIBPFM_GENERIC, "major-faults", &event), 0);
  assert_ptr_equal(environ, before);
  assert_null(getenv("LIBPFM_ENCODE_INACTIVE"));
  assert_string_equal(getenv("LIBPFM_DISABLED_PMUS"), "perf");
}

#define ON_A_GUEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

UNIT_MAIN(cmocka_unit_test(libpfm_leaves_the_environment_as_it_was),
          cmocka_unit_test(each_interval_is_scaled_by_its_own_times),
          cmocka_unit_test(no_enabled_time_is_zero_but_no_running_time_is_unknown),
          cmocka_unit_test(every_built_in_model_passes_the_checks_on_a_users),
          ON_A_GUEST(level_1_sums_to_100_and_level_2_to_its_parents),
          ON_A_GUEST(a_scope_weighs_its_cpus_by_their_slots),
          ON_A_GUEST(a_cpu_that_got_no_turn_is_not_a_zero),
          ON_A_GUEST(an_idle_scope_has_counts_of_zero_and_no_shares),
          ON_A_GUEST(a_lie_stands_until_an_interval_with_enough_counts_clears_it),
          ON_A_GUEST(an_impossible_breakdown_stands_unless_it_came_from_few_counts),
          ON_A_GUEST(being_held_up_while_reading_leaves_the_interval_untimed),
          ON_A_GUEST(totals_only_rise_until_they_restart_before_2_to_the_62),
          ON_A_GUEST(an_interval_that_ran_out_of_memory_sends_nothing_and_adds_to_no_total),
          ON_A_GUEST(a_cgroup_keeps_its_totals_over_a_restart_but_not_for_ever))
