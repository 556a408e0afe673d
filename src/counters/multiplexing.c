#include "counters/multiplexing.h"

#include "base/clock.h"

#include <math.h>

/* How far the scheduler's busy time may be from the PMU's, beyond one step of its accounts: over
 * all CPUs as a share of that time, and on a single one as a share of the interval. */
#define BUSY_TOLERANCE 0.03
#define ONE_CPU_TOLERANCE 0.1
/* In a rotation each group is last once, and no PMU holds 15 groups. So groups that rotate on an
 * idle CPU miss more than this. */
#define ROTATION_MISSES_MIN (1.0 / 16)
/* A rotation gives a group the same share on every CPU, up to a turn or two. */
#define EVEN_SHARE_MIN 0.75
/* A CPU that seems busy for more of the time than this has no halted time to speak of. */
#define NEVER_HALTED_SHARE 0.95
/* An idle CPU still needs a weight. */
#define BUSY_SHARE_MIN 1e-3

/* When the groups of a PMU missed their time. */
enum pattern {
  MISSED_EVENLY,    /* as under plain multiplexing */
  MISSED_WHEN_BUSY, /* they all fit while a CPU is idle */
  MISSED_UNEVENLY,  /* they rotate all the time, and get less of the busy time */
  MISSED_WHEN_IDLE, /* the same, but the cycles group gets more: it fits behind a cgroup's groups */
};

/* The times of the cycles group on one CPU, or their sums, in nanoseconds. */
struct cycles_times {
  double enabled, missed;
  double seen;                  /* busy time while it ran */
  double least_busy, most_busy; /* the two bounds */
  double accounted_busy;        /* by the scheduler */
  double in_cgroups;
};

struct corrector {
  const struct plan *plan;
  const struct cgroup_activity *cgroups;
  int pmu, cycles_group;
  int ref_cycles; /* its place in that group, or -1 */
  double tsc_hz;
  double best_share; /* of running time that the cycles group had on any CPU */
};

static double clamp(double value, double lowest, double highest) {
  return fmin(fmax(value, lowest), highest);
}

static size_t find_rate(const struct cgroup_activity *activity, const struct event_code *code) {
  size_t index = 0;
  while (index < activity->rate_count && !plan_same_code(&activity->rates[index].code, code))
    index++;
  return index;
}

static void add_rate(struct cgroup_activity *activity, const struct event_code *code,
                     const struct delta *delta) {
  size_t index = find_rate(activity, code);
  if (index == LEADER_RATES_MAX || delta->went_backwards)
    return;
  if (index == activity->rate_count)
    activity->rates[activity->rate_count++].code = *code;
  activity->rates[index].count += delta->counts[0];
  activity->rates[index].running_ns += delta->running_ns;
}

void cgroup_activity_add(struct cgroup_activity *activity, const struct counter_set *cgroup) {
  const struct plan *plan = cgroup->plan;
  for (size_t i = 0; i < counter_set_size(cgroup); i++) {
    const struct site_counts *site = counter_set_site(cgroup, i);
    double running_ns = 0;
    for (size_t group = 0; site->measured && group < plan->group_count; group++) {
      const struct site_group *member = &site->groups[group];
      if (member->state != GROUP_READ || plan->groups[group].pmu == PMU_SOFTWARE)
        continue;
      running_ns = fmax(running_ns, member->delta.enabled_ns);
      add_rate(activity, &plan->nodes[plan->groups[group].counters[0]].code, &member->delta);
    }
    activity->running_ns[site->cpu] += running_ns;
  }
}

/* The busy time that a group's counts would take at the cgroups' rates, or NAN. */
static double time_by_rates(const struct corrector *corrector, size_t group,
                            const struct delta *delta) {
  const struct plan_group *planned = &corrector->plan->groups[group];
  const struct cgroup_activity *cgroups = corrector->cgroups;
  for (size_t i = 0; i < planned->count; i++) {
    size_t index = find_rate(cgroups, &corrector->plan->nodes[planned->counters[i]].code);
    if (index < cgroups->rate_count && cgroups->rates[index].count > SIGNIFICANT_COUNT)
      return delta->counts[i] * cgroups->rates[index].running_ns / cgroups->rates[index].count;
  }
  return NAN;
}

static double busy_time_seen(const struct corrector *corrector, const struct delta *cycles) {
  if (corrector->ref_cycles < 0 || corrector->tsc_hz <= 0)
    return time_by_rates(corrector, corrector->cycles_group, cycles);
  double ref_cycles = cycles->counts[corrector->ref_cycles];
  bool is_dead = ref_cycles == 0 && cycles->counts[0] > SIGNIFICANT_COUNT;
  return is_dead ? NAN : ref_cycles / corrector->tsc_hz * NS_PER_S;
}

static bool is_counted_here(const struct corrector *corrector, const struct site_counts *site) {
  const struct site_group *cycles = &site->groups[corrector->cycles_group];
  return site->measured && cycles->state == GROUP_READ && cycles->delta.enabled_ns > 0;
}

static struct cycles_times times_of(const struct corrector *corrector,
                                    const struct site_counts *site) {
  const struct site_group *cycles = &site->groups[corrector->cycles_group];
  const struct delta *delta = &cycles->delta;
  struct cycles_times times = {
      .enabled = delta->enabled_ns,
      .missed = delta->enabled_ns - delta->running_ns,
      .accounted_busy = site->busy_share * delta->enabled_ns,
      .in_cgroups = corrector->cgroups->running_ns[site->cpu],
  };
  /* The scheduler counts guests' time as busy. */
  times.seen = cycles->group.excludes_guests ? NAN : busy_time_seen(corrector, delta);
  if (isnan(times.seen))
    times.seen = site->busy_share * delta->running_ns;
  times.seen = SMALLER(times.seen, delta->running_ns);
  times.most_busy = times.seen + times.missed;
  if (delta->running_ns < COVERAGE_MIN * delta->enabled_ns)
    times.least_busy = clamp(times.accounted_busy, times.seen, times.most_busy);
  else
    times.least_busy = times.seen * delta->enabled_ns / delta->running_ns;
  return times;
}

static void add_times(struct cycles_times *sum, const struct cycles_times *times) {
  sum->enabled += times->enabled;
  sum->missed += times->missed;
  sum->seen += times->seen;
  sum->least_busy += times->least_busy;
  sum->most_busy += times->most_busy;
  sum->accounted_busy += times->accounted_busy;
  sum->in_cgroups += times->in_cgroups;
}

static enum pattern find_pattern(const struct corrector *corrector, const struct counter_set *set) {
  struct cycles_times sum = {0};
  double tolerance = 0;
  bool fits_somewhere = false;
  for (size_t i = 0; i < counter_set_size(set); i++) {
    if (!is_counted_here(corrector, counter_set_site(set, i)))
      continue;
    struct cycles_times times = times_of(corrector, counter_set_site(set, i));
    add_times(&sum, &times);
    tolerance += CPU_TIME_STEP_NS + BUSY_TOLERANCE * times.accounted_busy;
    if (times.missed == 0)
      fits_somewhere = true;
  }
  if (sum.missed == 0)
    return MISSED_EVENLY;
  /* Where this interval cannot tell, as on CPUs that were never idle, the last one decides. */
  bool was_when_busy = set->missed_only_busy_time[corrector->pmu];
  if (isnan(sum.accounted_busy))
    return was_when_busy ? MISSED_WHEN_BUSY : MISSED_EVENLY;
  /* Then the counts are false, and tell nothing of the time. */
  if (sum.accounted_busy > sum.most_busy + tolerance + ONE_CPU_TOLERANCE * sum.enabled)
    return MISSED_EVENLY;
  bool missed_little = sum.missed < ROTATION_MISSES_MIN * (sum.enabled - sum.most_busy);
  bool may_be_least = sum.accounted_busy <= sum.least_busy + tolerance;
  bool may_be_most = sum.accounted_busy >= sum.most_busy - tolerance;
  if (missed_little && sum.missed <= sum.in_cgroups)
    return MISSED_WHEN_BUSY;
  if (may_be_most && (!may_be_least || missed_little || fits_somewhere || was_when_busy))
    return MISSED_WHEN_BUSY;
  bool halts = sum.seen < NEVER_HALTED_SHARE * (sum.enabled - sum.missed);
  if (sum.in_cgroups > 0 && halts && sum.accounted_busy < sum.least_busy - tolerance)
    return MISSED_WHEN_IDLE;
  return may_be_least ? MISSED_EVENLY : MISSED_UNEVENLY;
}

/* Another program may make the groups rotate on a few CPUs only. */
static enum pattern pattern_on_cpu(enum pattern pattern, const struct cycles_times *times) {
  double tolerance = CPU_TIME_STEP_NS + ONE_CPU_TOLERANCE * times->enabled;
  if (pattern == MISSED_WHEN_BUSY && times->most_busy > times->accounted_busy + tolerance)
    return MISSED_UNEVENLY;
  return pattern;
}

/* If the cycles group ran whenever a cgroup did, and had its usual share of the rest. */
static double least_busy_if_favoured(const struct cycles_times *times) {
  if (times->seen <= times->in_cgroups)
    return times->seen;
  return times->in_cgroups + times->least_busy * (1 - times->in_cgroups / times->seen);
}

static double busy_time(enum pattern pattern, const struct cycles_times *times) {
  if (pattern == MISSED_EVENLY)
    return times->least_busy;
  if (pattern == MISSED_WHEN_BUSY)
    return times->most_busy;
  if (pattern == MISSED_WHEN_IDLE)
    return clamp(times->accounted_busy, least_busy_if_favoured(times), times->least_busy);
  return clamp(times->accounted_busy, times->least_busy, times->most_busy);
}

static double busy_time_of_group(const struct corrector *corrector, enum pattern pattern,
                                 const struct cycles_times *times, size_t group,
                                 const struct delta *delta) {
  double least = fmax(delta->wanted_ns - (delta->enabled_ns - delta->running_ns), 0);
  double most = delta->wanted_ns * (delta->running_ns / delta->enabled_ns);
  if (pattern == MISSED_WHEN_BUSY)
    return fmin(least, most);
  if (pattern == MISSED_WHEN_IDLE && (int)group == corrector->cycles_group)
    return times->seen;
  double seen = NAN;
  if ((int)group != corrector->cycles_group)
    seen = time_by_rates(corrector, group, delta);
  /* Other work may count at other rates, but outside the cgroups the group had its usual share. */
  double in_cgroups = fmin(times->in_cgroups, delta->wanted_ns);
  double outside = most * (1 - in_cgroups / delta->wanted_ns);
  if (!isnan(seen))
    return clamp(seen, fmax(least, outside), outside + in_cgroups);
  if (pattern != MISSED_UNEVENLY)
    return most;
  /* It is taken to be as much worse off in busy time as the cycles group. */
  return clamp(most * times->least_busy / delta->wanted_ns, least, most);
}

/* What a pinned thread took on this CPU beyond the rotation, by comparison with the others. */
static double lost_to_pinned_ns(const struct corrector *corrector,
                                const struct cycles_times *times) {
  double share = 1 - times->missed / times->enabled;
  if (share >= EVEN_SHARE_MIN * corrector->best_share)
    return 0;
  return fmin(times->enabled * (1 - share / corrector->best_share), times->accounted_busy);
}

static void correct_cpu(const struct corrector *corrector, enum pattern pattern,
                        const struct cycles_times *times, struct site_counts *site) {
  double busy_ns = fmax(busy_time(pattern, times), BUSY_SHARE_MIN * times->enabled);
  for (size_t group = 0; group < corrector->plan->group_count; group++) {
    struct delta *delta = &site->groups[group].delta;
    if (corrector->plan->groups[group].pmu != corrector->pmu ||
        site->groups[group].state != GROUP_READ || delta->enabled_ns == 0)
      continue;
    delta->wanted_ns = busy_ns;
    delta->seen_ns = busy_time_of_group(corrector, pattern, times, group, delta);
    double lost_ns = lost_to_pinned_ns(corrector, times);
    if (pattern == MISSED_WHEN_BUSY || isnan(delta_scale(delta)))
      lost_ns = busy_ns - delta->seen_ns;
    /* Beside a cgroup's groups it gets its turns, and so a fair sample. */
    delta->displaced_ns = fmax(lost_ns - times->in_cgroups, 0);
  }
}

static void correct_pmu(const struct corrector *corrector, struct counter_set *set,
                        struct pmu_usage *usage) {
  enum pattern pattern = find_pattern(corrector, set);
  set->missed_only_busy_time[corrector->pmu] = pattern == MISSED_WHEN_BUSY;
  double enabled_ns = 0, busy_ns = 0, least_busy_ns = 0;
  for (size_t i = 0; i < counter_set_size(set); i++) {
    struct site_counts *site = counter_set_site(set, i);
    if (!is_counted_here(corrector, site))
      continue;
    struct cycles_times times = times_of(corrector, site);
    enum pattern own = pattern_on_cpu(pattern, &times);
    /* With no busy time to go by, the usual scaling stands. */
    if (isnan(times.seen))
      continue;
    correct_cpu(corrector, own, &times, site);
    enabled_ns += times.enabled;
    busy_ns += busy_time(own, &times);
    least_busy_ns += times.least_busy;
  }
  if (corrector->pmu != 0 || busy_ns == 0)
    return;
  usage->fits_when_idle = pattern == MISSED_WHEN_BUSY;
  usage->busy_share = busy_ns / enabled_ns;
  usage->idle_bias = fmax(1 - least_busy_ns / busy_ns, 0);
}

static double find_best_share(const struct corrector *corrector, const struct counter_set *set) {
  double best = 0;
  for (size_t i = 0; i < counter_set_size(set); i++) {
    const struct site_counts *site = counter_set_site(set, i);
    const struct delta *delta = &site->groups[corrector->cycles_group].delta;
    if (is_counted_here(corrector, site))
      best = fmax(best, delta->running_ns / delta->enabled_ns);
  }
  return best;
}

void multiplexing_correct(struct counter_set *set, const struct cgroup_activity *cgroups,
                          struct pmu_usage *usage) {
  const struct plan *plan = set->plan;
  for (int pmu = 0; pmu < PMUS_MAX; pmu++) {
    const struct plan_group *cycles = plan_group_of(plan, pmu, QUANTITY_CYCLES);
    if (!cycles)
      continue;
    struct corrector corrector = {
        .plan = plan,
        .cgroups = cgroups,
        .pmu = pmu,
        .cycles_group = (int)(cycles - plan->groups),
        .ref_cycles = plan_place_in_group(plan, cycles, QUANTITY_REF_CYCLES),
        .tsc_hz = catalog_cpu(set->catalog)->tsc_hz,
    };
    corrector.best_share = find_best_share(&corrector, set);
    correct_pmu(&corrector, set, usage);
  }
}
