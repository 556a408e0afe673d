#include "counters/counters.h"

#include "base/drops.h"
#include "counters/values.h"
#include "counters/verdict.h"

#include <errno.h>
#include <string.h>

/* A plan, and room to work out one scope of it. */
struct layout {
  struct plan plan;
  struct tally tally;
};

struct cgroup_scope {
  struct watch *watch;
  struct doubt standing;
};

/* All that depends on whether the kernel lets us have the slots counter. */
struct setup {
  bool without_slots;
  struct layout full, basic;
  struct watch *target;
  struct cgroup_scope *cgroups;
  size_t cgroup_count, cgroup_capacity;
};

struct counters {
  const struct counter_options *options;
  const struct target *target;
  struct catalog *catalog;
  struct setup *setup;
  struct troubles troubles;
  struct sheet sheet;
  struct verdict verdict;
  struct {
    struct doubt target, sockets[CPUS_MAX], cpus[CPUS_MAX];
  } standing;
};

static void setup_destroy(struct setup *setup) {
  if (!setup)
    return;
  while (setup->cgroup_count > 0)
    watch_destroy(setup->cgroups[--setup->cgroup_count].watch);
  free(setup->cgroups);
  watch_destroy(setup->target);
  tally_deinit(&setup->full.tally);
  tally_deinit(&setup->basic.tally);
  plan_deinit(&setup->full.plan);
  plan_deinit(&setup->basic.plan);
  free(setup);
}

static int layout_init(struct layout *layout, const struct plan_request *request) {
  int error = plan_init(&layout->plan, request);
  return error < 0 ? error : tally_init(&layout->tally, &layout->plan);
}

static int set_up(struct counters *counters, bool without_slots) {
  struct plan_request basic = {counters->catalog, counters->options, true, without_slots, NULL};
  struct plan_request full = {counters->catalog, counters->options, false, without_slots,
                              counters->setup ? NULL : &counters->troubles};
  struct setup *setup = calloc(1, sizeof *setup);
  if (!setup || layout_init(&setup->full, &full) < 0 || layout_init(&setup->basic, &basic) < 0 ||
      watch_create(&setup->full.plan, counters->catalog, counters->target, &setup->target) < 0) {
    setup_destroy(setup);
    return -ENOMEM;
  }
  setup->without_slots = without_slots;
  setup_destroy(counters->setup);
  counters->setup = setup;
  return 0;
}

int counters_create(const struct counter_options *options, const struct target *target,
                    struct catalog *catalog, struct counters **ret) {
  struct counters *counters = calloc(1, sizeof *counters);
  if (!counters)
    return -ENOMEM;
  counters->options = options;
  counters->target = target;
  counters->catalog = catalog;
  counters->troubles = *catalog_troubles(catalog);
  if (options->enable && set_up(counters, false) < 0) {
    counters_destroy(counters);
    return -ENOMEM;
  }
  *ret = counters;
  return 0;
}

void counters_destroy(struct counters *counters) {
  if (!counters)
    return;
  setup_destroy(counters->setup);
  sheet_deinit(&counters->sheet);
  free(counters);
}

/* Reports those of `sites` that belong to the scope. */
static void report_scope(struct counters *counters, const struct watch *watch, struct tally *tally,
                         struct scope scope, struct doubt *standing, struct site *const *sites,
                         size_t count) {
  tally_begin(tally, watch->elapsed_ns);
  for (size_t i = 0; i < count; i++)
    if (sites[i]->measured && (scope.kind != SCOPE_SOCKET || sites[i]->socket == scope.number))
      tally_add(tally, sites[i]);
  tally_finish(tally, watch_has_whole_cpus(watch), watch->blur_ns);
  struct doubt doubt = doubt_judge(tally, standing, counters->standing.target);
  values_add(&counters->sheet, &scope, tally, doubt, catalog_cpu(counters->catalog)->tsc_hz);
  drops_add(DROP_IMPLAUSIBLE_COUNTS, doubt_withholds_topdown(doubt));
  if (scope.kind == SCOPE_ALL) {
    verdict_note_doubt(&counters->verdict, doubt);
    verdict_note_starvation(&counters->verdict, tally);
  }
}

static void report_target(struct counters *counters) {
  const struct watch *watch = counters->setup->target;
  struct tally *tally = &counters->setup->full.tally;
  struct cpu_list sockets = {0};
  report_scope(counters, watch, tally, (struct scope){0}, &counters->standing.target, watch->sites,
               watch->site_count);
  if (watch->target.kind == TARGET_PID)
    return;
  for (size_t i = 0; counters->options->by_socket && i < watch->site_count; i++) {
    const struct site *site = watch->sites[i];
    if (site->measured && site->socket >= 0 && site->socket < CPUS_MAX)
      cpu_list_add(&sockets, site->socket);
  }
  cpu_list_for_each (socket, &sockets)
    report_scope(counters, watch, tally, (struct scope){SCOPE_SOCKET, socket, NULL},
                 &counters->standing.sockets[socket], watch->sites, watch->site_count);
  for (size_t i = 0; counters->options->by_cpu && i < watch->site_count; i++) {
    int cpu = watch->sites[i]->id;
    if (watch->sites[i]->measured)
      report_scope(counters, watch, tally, (struct scope){SCOPE_CPU, cpu, NULL},
                   &counters->standing.cpus[cpu], &watch->sites[i], 1);
  }
}

static void stop_on_error(struct counters *counters, int error) {
  struct diagnosis why;
  if (error == 0)
    return;
  diagnosis_set(&why, SIGNAL_BROKEN, "cannot set up the counters: %s", strerror(-error));
  verdict_stop(&counters->verdict, &why);
}

/* Older kernels list the top-down events in a guest too, where they refuse the slots counter. */
static bool slots_is_refused(const struct setup *setup) {
  const struct plan *plan = &setup->full.plan;
  const struct plan_group *group = plan_topdown_group(plan, 0);
  return group && !setup->without_slots &&
         setup->target->refusals[group - plan->groups].error == -EINVAL &&
         strcmp(plan->nodes[group->counters[0]].name, "slots") == 0;
}

static void read_target(struct counters *counters, const struct cpu_list *cpus) {
  struct watch *watch = counters->setup->target;
  struct diagnosis why;
  uint64_t identity;
  bool measured = watch_read(watch);
  bool exists = target_identify(counters->target, &identity, &why) == 0;
  /* What has ended was counted to its end, but the start of what replaced it was missed. */
  if (measured && (!exists || identity == watch->identity))
    report_target(counters);
  if (!exists) {
    verdict_stop(&counters->verdict, &why);
    watch_close(watch);
    return;
  }
  int error = watch_update(watch, identity, cpus);
  if (slots_is_refused(counters->setup) && set_up(counters, true) == 0) {
    sheet_begin(&counters->sheet);
    counters->verdict = verdict_begin(&counters->setup->full.plan, counters->catalog);
    read_target(counters, cpus);
    return;
  }
  stop_on_error(counters, error);
}

static bool is_listed(const struct cgroup_list *cgroups, const struct watch *watch) {
  for (size_t i = 0; i < cgroups->count; i++)
    if (cgroups->items[i].id == watch->identity &&
        strcmp(cgroups->items[i].path, watch->target.cgroup) == 0)
      return true;
  return false;
}

static void read_cgroups(struct counters *counters, const struct cgroup_list *cgroups) {
  struct setup *setup = counters->setup;
  size_t kept = 0;
  for (size_t i = 0; i < setup->cgroup_count; i++) {
    struct watch *watch = setup->cgroups[i].watch;
    if (!is_listed(cgroups, watch)) {
      watch_destroy(watch);
      continue;
    }
    struct cgroup_scope *scope = &setup->cgroups[kept++];
    *scope = setup->cgroups[i];
    if (watch_read(watch))
      report_scope(counters, watch, &setup->basic.tally,
                   (struct scope){SCOPE_CGROUP, 0, watch->target.cgroup}, &scope->standing,
                   watch->sites, watch->site_count);
  }
  setup->cgroup_count = kept;
}

static int update_cgroup(struct counters *counters, const struct cgroup *cgroup,
                         const struct cpu_list *cpus) {
  struct setup *setup = counters->setup;
  struct target target = {.kind = TARGET_CGROUP, .cgroup = cgroup->path};
  size_t index = 0;
  while (index < setup->cgroup_count && setup->cgroups[index].watch->identity != cgroup->id)
    index++;
  if (index == setup->cgroup_count) {
    struct watch *watch;
    if (array_reserve(&setup->cgroups, &setup->cgroup_capacity, index + 1, sizeof *setup->cgroups) <
            0 ||
        watch_create(&setup->basic.plan, counters->catalog, &target, &watch) < 0)
      return -ENOMEM;
    setup->cgroups[setup->cgroup_count++] = (struct cgroup_scope){.watch = watch};
  }
  int error = watch_update(setup->cgroups[index].watch, cgroup->id, cpus);
  return error == -ENOENT ? 0 : error;
}

static void note_refusals(struct counters *counters) {
  const struct setup *setup = counters->setup;
  size_t descriptors = setup->target->descriptors_needed;
  for (size_t i = 0; i < setup->cgroup_count; i++)
    descriptors += setup->cgroups[i].watch->descriptors_needed;
  verdict_note_refusals(&counters->verdict, setup->target, descriptors);
  for (size_t i = 0; i < setup->cgroup_count; i++)
    verdict_note_refusals(&counters->verdict, setup->cgroups[i].watch, descriptors);
}

struct counter_results counters_read(struct counters *counters, const struct cpu_list *cpus,
                                     const struct cgroup_list *cgroups) {
  if (!counters->setup)
    return (struct counter_results){0};
  sheet_begin(&counters->sheet);
  counters->verdict = verdict_begin(&counters->setup->full.plan, counters->catalog);
  read_target(counters, cpus);
  /* Also for an interval in which the target was not measured. */
  verdict_note_doubt(&counters->verdict, counters->standing.target);
  read_cgroups(counters, cgroups);
  for (size_t i = 0; i < cgroups->count; i++)
    stop_on_error(counters, update_cgroup(counters, &cgroups->items[i], cpus));
  stop_on_error(counters, counters->sheet.out_of_memory ? -ENOMEM : 0);
  note_refusals(counters);
  verdict_note_troubles(&counters->verdict, &counters->troubles);
  return (struct counter_results){counters->sheet.values, counters->sheet.count};
}

void counters_diagnose(const struct counters *counters, struct diagnosis *ret_counters,
                       struct diagnosis *ret_topdown) {
  *ret_counters = counters->verdict.counters;
  *ret_topdown = counters->verdict.topdown;
}
