#include "counters/counters.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/log.h"
#include "counters/counter_health.h"
#include "counters/drill.h"
#include "counters/fallback.h"
#include "counters/multiplexing.h"
#include "counters/values.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* Long enough for a million instructions, and too short to notice. */
#define TRIAL_NS (2 * NS_PER_MS)
/* From here on, rotating costs an idle CPU no more than its other timers do. */
#define RARE_ROTATION_MS 50
#define FULL_COVERAGE 0.95

/* A plan, and room to work out one scope of it. */
struct planned_scope {
  struct plan plan;
  struct scope_counts counts;
};

struct cgroup_scope {
  struct counter_set *set;
  bool measured; /* in the last interval */
  struct sanity last_proven;
};

/* All that is made anew when top-down falls back on another plan. */
struct counting {
  struct planned_scope full, basic;
  struct counter_set *target;
  struct drill *drill;
  struct cgroup_scope *cgroups;
  size_t cgroup_count, cgroup_capacity;
  struct {
    struct sanity target, sockets[CPUS_MAX], cpus[CPUS_MAX];
  } last_proven;
  bool topdown_has_worked;
  struct fallback_step next;
};

struct counters {
  const struct counter_options *options;
  const struct target *target;
  struct catalog *catalog;
  struct counting *counting;
  struct ignored_settings ignored;
  struct cgroup_activity activity;
  struct value_buffer buffer;
  struct counter_health health;
  struct pmu_usage usage;
  struct sampler_demand samplers;
  struct {
    bool rotation, guest_cgroups, dead_counter;
  } logged;
};

static void counting_destroy(struct counting *counting) {
  if (!counting)
    return;
  for (size_t i = 0; i < counting->cgroup_count; i++)
    counter_set_destroy(counting->cgroups[i].set);
  free(counting->cgroups);
  drill_destroy(counting->drill);
  counter_set_destroy(counting->target);
  scope_counts_deinit(&counting->full.counts);
  scope_counts_deinit(&counting->basic.counts);
  plan_deinit(&counting->full.plan);
  plan_deinit(&counting->basic.plan);
  free(counting);
}

static int plan_scope(struct planned_scope *scope, const struct plan_request *request) {
  int error = plan_init(&scope->plan, request);
  return error < 0 ? error : scope_counts_init(&scope->counts, &scope->plan);
}

/* On failure the present plan stays. */
static int adopt_plan(struct counters *counters, enum plan_fallback fallback) {
  struct plan_request full = {
      .catalog = counters->catalog, .options = counters->options, .fallback = fallback};
  struct plan_request basic = full;
  basic.basic = true;
  if (!counters->counting)
    full.ignored = &counters->ignored;
  /* Otherwise a daemon's groups on each CPU would leave a command's none of the counters. */
  bool pins = counters->target->own;
  struct counting *counting = calloc(1, sizeof *counting);
  if (!counting || plan_scope(&counting->full, &full) < 0 ||
      plan_scope(&counting->basic, &basic) < 0 ||
      counter_set_create(&counting->full.plan, counters->catalog, counters->target,
                         &counting->target) < 0 ||
      (pins && counter_set_pin(counting->target) < 0) ||
      drill_create(&full, counting->target, &counters->samplers, &counting->drill) < 0) {
    counting_destroy(counting);
    return -ENOMEM;
  }
  counting_destroy(counters->counting);
  counters->counting = counting;
  return 0;
}

/* Returns whether there is a new plan. */
static bool fall_back(struct counters *counters, struct fallback_step step) {
  if (!step.reason || adopt_plan(counters, step.fallback) < 0)
    return false;
  log_message(LOG_LEVEL_INFO, "%s, so top-down is counted %s", step.reason,
              step.fallback == FALLBACK_NO_SLOTS ? "on general counters" : "in smaller groups");
  return true;
}

/* Adds up the measured sites of `set` from `first` to before `end` that belong to the scope. */
static void sum_scope(struct scope_counts *counts, const struct counter_set *set,
                      const struct scope *scope, size_t first, size_t end) {
  scope_counts_begin(counts, set->elapsed_ns);
  for (size_t i = first; i < end; i++) {
    const struct site_counts *site = counter_set_site(set, i);
    if (site->measured && (scope->kind != SCOPE_SOCKET || site->socket == scope->number))
      scope_counts_add(counts, site);
  }
  scope_counts_finish(counts, counter_set_has_whole_cpus(set), set->skew_ns);
}

static void spin(uint64_t duration_ns) {
  uint64_t end_ns = clock_thread_cpu_ns() + duration_ns;
  while (clock_thread_cpu_ns() < end_ns)
    continue;
}

/* Counts this process for a moment, and returns the fallback that this calls for. */
static struct fallback_step try_plan_on_self(struct counters *counters) {
  struct counting *counting = counters->counting;
  struct target self = {.kind = TARGET_PID, .pid = getpid()};
  struct counter_set *set;
  if (counter_set_create(&counting->full.plan, counters->catalog, &self, &set) < 0)
    return (struct fallback_step){0};
  if (counter_set_pin(set) == 0)
    counter_set_update(set, 0, &(struct cpu_list){0});
  struct fallback_step step = fallback_after_opening(set);
  for (int turn = 0; !step.reason && turn < set->turns.count; turn++) {
    spin(TRIAL_NS);
    counter_set_rotate(set);
  }
  if (!step.reason && counter_set_read(set)) {
    sum_scope(&counting->full.counts, set, &(struct scope){0}, 0, counter_set_size(set));
    step = fallback_after_counting(set, &counting->full.counts);
  }
  counter_set_destroy(set);
  return step;
}

/* A command may be over within one interval, so its plan has to be right from the start. */
static void settle_plan(struct counters *counters) {
  while (fall_back(counters, try_plan_on_self(counters)))
    continue;
}

static void log_missing_level_3(const struct counters *counters) {
  const struct pmu_events *events = catalog_events(counters->catalog, 0, false);
  if (events && !plan_has_level_3(&counters->counting->full.plan))
    log_message(LOG_LEVEL_NOTICE,
                "model %s has no formulas for Level 3, beyond any frontend causes",
                events->model->name);
}

int counters_create(const struct counter_options *options, const struct target *target,
                    struct catalog *catalog, struct counters **ret) {
  struct counters *counters = calloc(1, sizeof *counters);
  if (!counters)
    return -ENOMEM;
  counters->options = options;
  counters->target = target;
  counters->catalog = catalog;
  counters->usage.cycles_coverage = 1;
  counters->ignored = *catalog_ignored_files(catalog);
  if (options->enable && adopt_plan(counters, FALLBACK_NONE) < 0) {
    counters_destroy(counters);
    return -ENOMEM;
  }
  if (options->enable && target->own && catalog_pmu_count(catalog) > 0)
    settle_plan(counters);
  if (options->enable && options->level >= 3)
    log_missing_level_3(counters);
  *ret = counters;
  return 0;
}

void counters_destroy(struct counters *counters) {
  if (!counters)
    return;
  counting_destroy(counters->counting);
  value_buffer_deinit(&counters->buffer);
  free(counters);
}

static struct sanity report_scope(struct counters *counters, struct scope_counts *counts,
                                  const struct scope *scope, struct sanity *last_proven) {
  struct sanity sanity = sanity_check(counts, last_proven, counters->counting->last_proven.target);
  values_add(&counters->buffer, scope, counts, sanity, catalog_cpu(counters->catalog)->tsc_hz);
  drill_add_values(counters->counting->drill, &counters->buffer, scope, counts);
  if (sanity_withholds_topdown(sanity))
    drops_add(DROP_IMPLAUSIBLE_COUNTS, 1);
  return sanity;
}

/* It stays under suspicion until it counts again on the whole target. */
static void note_dead_counter(struct counters *counters, struct scope_counts *counts) {
  int *dead = &counts->suspect_counter;
  if (counts->dead_counter != NO_NODE)
    *dead = counts->dead_counter;
  else if (*dead != NO_NODE && counts->values[*dead] > 0)
    *dead = NO_NODE;
  if (*dead == NO_NODE || counters->counting->next.reason)
    return;
  struct diagnosis why;
  if (counter_health_note_dead(&counters->health, counts, *dead, &why)) {
    drops_add(DROP_IMPLAUSIBLE_COUNTS, 1);
  } else if (!counters->logged.dead_counter) {
    diagnosis_warn(&why);
    counters->logged.dead_counter = true;
  }
}

/* The kernel's timer for it runs on each CPU for as long as a group waits, even on an idle one. */
static void log_rotation(struct counters *counters) {
  if (counters->logged.rotation || counters->usage.fits_when_idle ||
      counters->usage.cycles_coverage >= FULL_COVERAGE)
    return;
  counters->logged.rotation = true;
  const struct pmu *pmu = catalog_events(counters->catalog, 0, false)->pmu;
  int interval_ms = pmu_rotation_interval_ms(pmu);
  if (interval_ms > 0 && interval_ms < RARE_ROTATION_MS)
    log_message(LOG_LEVEL_NOTICE,
                "the counters are multiplexed, which wakes each CPU every %d ms, even an idle one; "
                "to make that rare, write 100 to %s/" PMU_ROTATION_FILE,
                interval_ms, pmu->directory);
}

static void report_whole_target(struct counters *counters) {
  struct counting *counting = counters->counting;
  struct counter_set *set = counting->target;
  struct scope_counts *counts = &counting->full.counts;
  const struct scope all = {.kind = SCOPE_ALL};
  sum_scope(counts, set, &all, 0, counter_set_size(set));
  struct sanity sanity = report_scope(counters, counts, &all, &counting->last_proven.target);
  /* Real hardware that has proved itself keeps its plan; a guest may have moved to another host. */
  bool is_settled = counting->topdown_has_worked && !catalog_cpu(counters->catalog)->is_guest;
  if (!sanity.counts_fault && !is_settled)
    counting->next = fallback_after_counting(set, counts);
  if (!sanity_withholds_topdown(sanity) &&
      scope_counts_value(counts, 0, QUANTITY_SLOTS) > SIGNIFICANT_COUNT)
    counting->topdown_has_worked = true;
  counter_health_note_sanity(&counters->health, sanity);
  counter_health_note_contention(&counters->health, set, counts);
  note_dead_counter(counters, counts);

  double ghz = values_ghz(counts, catalog_cpu(counters->catalog)->tsc_hz);
  double coverage = scope_counts_coverage(counts, "cycles");
  counters->usage.ghz = isfinite(ghz) ? ghz : 0;
  counters->usage.cycles_coverage = isnan(coverage) ? 1 : coverage;
  if (counter_set_has_whole_cpus(set))
    log_rotation(counters);
}

static void report_sockets(struct counters *counters) {
  struct counting *counting = counters->counting;
  const struct counter_set *set = counting->target;
  struct cpu_list sockets = {0};
  for (size_t i = 0; i < counter_set_size(set); i++) {
    const struct site_counts *site = counter_set_site(set, i);
    if (site->measured && site->socket >= 0 && site->socket < CPUS_MAX)
      cpu_list_add(&sockets, site->socket);
  }
  cpu_list_for_each (socket, &sockets) {
    struct scope scope = {.kind = SCOPE_SOCKET, .number = socket};
    sum_scope(&counting->full.counts, set, &scope, 0, counter_set_size(set));
    report_scope(counters, &counting->full.counts, &scope, &counting->last_proven.sockets[socket]);
  }
}

static void report_cpus(struct counters *counters) {
  struct counting *counting = counters->counting;
  const struct counter_set *set = counting->target;
  for (size_t i = 0; i < counter_set_size(set); i++) {
    const struct site_counts *site = counter_set_site(set, i);
    struct scope scope = {.kind = SCOPE_CPU, .number = site->cpu};
    if (!site->measured)
      continue;
    sum_scope(&counting->full.counts, set, &scope, i, i + 1);
    report_scope(counters, &counting->full.counts, &scope, &counting->last_proven.cpus[site->cpu]);
  }
}

static void report_target(struct counters *counters) {
  struct counter_set *set = counters->counting->target;
  if (counter_set_has_whole_cpus(set))
    multiplexing_correct(set, &counters->activity, &counters->usage);
  report_whole_target(counters);
  if (set->target.kind == TARGET_PID)
    return;
  if (counters->options->by_socket)
    report_sockets(counters);
  if (counters->options->by_cpu)
    report_cpus(counters);
}

static bool is_listed(const struct cgroup_list *cgroups, const struct counter_set *set) {
  for (size_t i = 0; i < cgroups->count; i++)
    if (cgroups->items[i].id == set->events.identity &&
        strcmp(cgroups->items[i].path, set->target.cgroup) == 0)
      return true;
  return false;
}

static void read_cgroups(struct counters *counters, const struct cgroup_list *cgroups) {
  struct counting *counting = counters->counting;
  size_t kept = 0;
  counters->activity = (struct cgroup_activity){0};
  for (size_t i = 0; i < counting->cgroup_count; i++) {
    struct cgroup_scope scope = counting->cgroups[i];
    scope.measured = counter_set_read(scope.set);
    /* Even one that has gone competed with the target's groups until then. */
    cgroup_activity_add(&counters->activity, scope.set);
    if (is_listed(cgroups, scope.set))
      counting->cgroups[kept++] = scope;
    else
      counter_set_destroy(scope.set);
  }
  counting->cgroup_count = kept;
}

static void report_cgroups(struct counters *counters) {
  struct counting *counting = counters->counting;
  for (size_t i = 0; i < counting->cgroup_count; i++) {
    struct cgroup_scope *cgroup = &counting->cgroups[i];
    struct scope scope = {.kind = SCOPE_CGROUP, .cgroup = cgroup->set->target.cgroup};
    if (!cgroup->measured)
      continue;
    sum_scope(&counting->basic.counts, cgroup->set, &scope, 0, counter_set_size(cgroup->set));
    report_scope(counters, &counting->basic.counts, &scope, &cgroup->last_proven);
  }
}

static void stop_on_error(struct counters *counters, int error) {
  struct diagnosis why;
  if (error == 0)
    return;
  diagnosis_set(&why, FEATURE_BROKEN, "cannot set up the counters: %s", strerror(-error));
  counter_health_stop(&counters->health, &why);
}

static void begin_interval(struct counters *counters) {
  value_buffer_begin(&counters->buffer);
  counters->health = counter_health_begin(&counters->counting->full.plan, counters->catalog);
  counters->usage = (struct pmu_usage){.cycles_coverage = 1};
}

/* A new plan costs this interval's values, which borrow their names from the old one. */
static void update_target(struct counters *counters, uint64_t identity,
                          const struct cpu_list *cpus) {
  if (fall_back(counters, counters->counting->next))
    begin_interval(counters);
  int error = counter_set_update(counters->counting->target, identity, cpus);
  while (fall_back(counters, fallback_after_opening(counters->counting->target))) {
    begin_interval(counters);
    error = counter_set_update(counters->counting->target, identity, cpus);
  }
  stop_on_error(counters, error);
}

static int add_cgroup(struct counters *counters, const struct cgroup *cgroup) {
  struct counting *counting = counters->counting;
  struct target target = {.kind = TARGET_CGROUP, .cgroup = cgroup->path};
  struct counter_set *set;
  if (array_reserve(&counting->cgroups, &counting->cgroup_capacity, counting->cgroup_count + 1,
                    sizeof *counting->cgroups) < 0 ||
      counter_set_create(&counting->basic.plan, counters->catalog, &target, &set) < 0)
    return -ENOMEM;
  counting->cgroups[counting->cgroup_count++] = (struct cgroup_scope){.set = set};
  if (catalog_cpu(counters->catalog)->is_guest && catalog_pmu_count(counters->catalog) > 0 &&
      !counters->logged.guest_cgroups) {
    log_message(LOG_LEVEL_NOTICE, "Cgroup scopes are costly in a virtual machine: each switch "
                                  "between cgroups reprograms the PMU through the hypervisor");
    counters->logged.guest_cgroups = true;
  }
  return 0;
}

static int update_cgroup(struct counters *counters, const struct cgroup *cgroup,
                         const struct cpu_list *cpus) {
  struct counting *counting = counters->counting;
  size_t index = 0;
  while (index < counting->cgroup_count &&
         counting->cgroups[index].set->events.identity != cgroup->id)
    index++;
  if (index == counting->cgroup_count && add_cgroup(counters, cgroup) < 0)
    return -ENOMEM;
  int error = counter_set_update(counting->cgroups[index].set, cgroup->id, cpus);
  return error == -ENOENT ? 0 : error;
}

static void note_failures(struct counters *counters) {
  const struct counting *counting = counters->counting;
  size_t descriptors = counting->target->descriptors_needed;
  for (size_t i = 0; i < counting->cgroup_count; i++)
    descriptors += counting->cgroups[i].set->descriptors_needed;
  counter_health_note_failures(&counters->health, counting->target, descriptors);
  for (size_t i = 0; i < counting->cgroup_count; i++)
    counter_health_note_failures(&counters->health, counting->cgroups[i].set, descriptors);
}

struct counter_results counters_read(struct counters *counters, const struct cpu_list *cpus,
                                     const struct cgroup_list *cgroups) {
  if (!counters->counting)
    return (struct counter_results){0};
  begin_interval(counters);

  struct counter_set *target = counters->counting->target;
  bool measured = counter_set_read(target);
  drill_read(counters->counting->drill);
  read_cgroups(counters, cgroups);
  struct diagnosis why_missing;
  uint64_t identity;
  bool exists = target_identify(counters->target, &identity, &why_missing) == 0;

  /* What has ended was counted to its end, but the start of what replaced it was missed. */
  if (measured && (!exists || identity == target->events.identity))
    report_target(counters);
  report_cgroups(counters);

  if (exists) {
    update_target(counters, identity, cpus);
  } else {
    counter_health_stop(&counters->health, &why_missing);
    counter_set_close(target);
  }
  for (size_t i = 0; i < cgroups->count; i++)
    stop_on_error(counters, update_cgroup(counters, &cgroups->items[i], cpus));
  drill_advance(counters->counting->drill, cpus, cgroups->count > 0);

  /* Also for an interval in which the target was not measured. */
  counter_health_note_sanity(&counters->health, counters->counting->last_proven.target);
  stop_on_error(counters, value_buffer_finish(&counters->buffer));
  note_failures(counters);
  counter_health_note_ignored(&counters->health, &counters->ignored);
  return (struct counter_results){.values = counters->buffer.values,
                                  .count = counters->buffer.count};
}

bool counters_rotate(struct counters *counters) {
  if (!counters->counting || counters->counting->target->turns.count < 2)
    return false;
  counter_set_rotate(counters->counting->target);
  return true;
}

void counters_share_with(struct counters *counters, const struct sampler_demand *samplers) {
  counters->samplers = *samplers;
}

bool counters_drill_by_short_reads(const struct counters *counters) {
  return counters->counting && drill_needs_short_reads(counters->counting->drill);
}

struct drill_status counters_drill_status(const struct counters *counters) {
  return counters->counting ? drill_status(counters->counting->drill) : (struct drill_status){0};
}

void counters_describe_drill(const struct counters *counters, bool has_cgroups,
                             struct diagnosis *topdown) {
  if (counters->counting)
    drill_describe(counters->counting->drill, has_cgroups, topdown);
}

struct pmu_usage counters_pmu_usage(const struct counters *counters) {
  struct pmu_usage usage = counters->usage;
  usage.pinned = counters->counting && counters->counting->target->turns.count == 1;
  return usage;
}

void counters_diagnose(const struct counters *counters, struct diagnosis *ret_counters,
                       struct diagnosis *ret_topdown) {
  *ret_counters = counters->health.counters;
  *ret_topdown = counters->health.topdown;
}
