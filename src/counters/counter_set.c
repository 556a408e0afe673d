#include "counters/counter_set.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/drops.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* After this many failures in one update, a group is not tried on the remaining sites. */
#define FAILURES_MAX 4
#define BACKOFF_MAX 64
#define ROOT_CGROUP_ID 1
/* Two groups of a thread are read a moment apart. */
#define ENABLED_TOLERANCE 0.05

bool counter_set_has_whole_cpus(const struct counter_set *set) {
  return set->target.kind == TARGET_HOST ||
         (set->target.kind == TARGET_CGROUP && set->events.identity == ROOT_CGROUP_ID);
}

static void prepare_site(struct counter_set *set, struct event_member *member) {
  const struct plan *plan = set->plan;
  struct site_counts *site = member->events;
  bool is_thread = set->target.kind == TARGET_PID;
  int pmu = catalog_pmu_of_cpu(set->catalog, member->site.cpu);
  site->prepared = true;
  site->cpu = member->site.cpu;
  site->socket = is_thread ? -1 : cpu_socket(site->cpu);
  site->last_time = cpu_times_get(&set->times, site->cpu);
  /* Leave a CPU that no PMU claims yet for the next update. */
  if (pmu < 0 && catalog_pmu_count(set->catalog) > 0) {
    member->dead = true;
    return;
  }
  for (size_t i = 0; i < plan->group_count; i++) {
    const struct plan_group *group = &plan->groups[i];
    bool runs_here = is_thread || group->pmu == pmu || group->pmu == PMU_SOFTWARE;
    site->groups[i].wanted = group->count > 0 && runs_here;
  }
}

static struct site_group *group_on(const struct event_member *member, size_t index) {
  return &((struct site_counts *)member->events)->groups[index];
}

static enum group_mode mode_of(const struct counter_set *set, size_t index) {
  int turn = turn_of(&set->turns, index);
  if (turn == NO_TURN)
    return GROUP_FLEXIBLE;
  return turn == set->turns.current ? GROUP_PINNED : GROUP_PINNED_DISABLED;
}

static void open_group(struct counter_set *set, size_t index, struct event_member *member) {
  struct site_group *group = group_on(member, index);
  struct open_failure *failure = &set->failures[index];
  if (!group->wanted || group->group.count > 0 || failure->sites >= FAILURES_MAX)
    return;
  const struct plan_group *planned = &set->plan->groups[index];
  int node;
  int error =
      group_open(&group->group, set->plan, planned, &member->site, mode_of(set, index), &node);
  /* A CPU that is going offline refuses even software events before sysfs says so. Left in the
   * set, its missing groups would read as multiplexing. */
  if (error == -ENODEV && planned->pmu == PMU_SOFTWARE && member->site.cpu >= 0)
    member->dead = true;
  if (error == -ESRCH && set->target.kind == TARGET_PID) {
    group->wanted = false;
  } else if (error < 0) {
    failure->error = error;
    failure->node = node;
    failure->sites++;
  }
}

/* A group that is missing on some sites sends nothing, so its descriptors serve others better. */
static void open_everywhere(struct counter_set *set, size_t index, struct event_member *members,
                            size_t count) {
  struct open_failure *failure = &set->failures[index];
  if (failure->error == -EMFILE && set->backoff > 0)
    return;
  *failure = (struct open_failure){.logged_error = failure->logged_error};
  for (size_t i = 0; i < count && failure->error != -EMFILE; i++)
    open_group(set, index, &members[i]);
  for (size_t i = 0; i < count && failure->error == -EMFILE; i++)
    group_close(&group_on(&members[i], index)->group);
}

static int open_members(void *owner, struct event_member *members, size_t count) {
  struct counter_set *set = owner;
  drops_add(DROP_UNCOUNTED_THREADS, event_set_threads_left_out(&set->events));
  size_t fresh = 0;
  for (size_t i = 0; i < count; i++) {
    if (!((struct site_counts *)members[i].events)->prepared) {
      prepare_site(set, &members[i]);
      fresh++;
    }
  }
  set->descriptors_needed = 0;
  for (size_t index = 0; index < set->plan->group_count; index++) {
    open_everywhere(set, index, members, count);
    for (size_t i = 0; i < count; i++)
      if (group_on(&members[i], index)->wanted)
        set->descriptors_needed += set->plan->groups[index].count;
  }
  if (fresh == count)
    set->since_ns = clock_monotonic_ns();
  return 0;
}

static void close_member(void *owner, struct event_member *member) {
  const struct counter_set *set = owner;
  for (size_t i = 0; i < set->plan->group_count; i++)
    group_close(&group_on(member, i)->group);
}

int counter_set_create(const struct plan *plan, const struct catalog *catalog,
                       const struct target *target, struct counter_set **ret) {
  struct counter_set *set = calloc(1, sizeof *set);
  if (!set)
    return -ENOMEM;
  *set = (struct counter_set){.plan = plan, .catalog = catalog, .target = *target};
  set->events.options = (struct event_set_options){
      .target = &set->target,
      .events_size = sizeof(struct site_counts) + plan->group_count * sizeof(struct site_group),
      .max_threads = COUNTED_THREADS_MAX,
      .owner = set,
      .open = open_members,
      .close = close_member,
  };
  set->target.cgroup = target->cgroup ? strdup(target->cgroup) : NULL;
  set->failures = calloc(plan->group_count + 1, sizeof *set->failures);
  if (!set->failures || (target->cgroup && !set->target.cgroup)) {
    counter_set_destroy(set);
    return -ENOMEM;
  }
  *ret = set;
  return 0;
}

void counter_set_close(struct counter_set *set) {
  event_set_close(&set->events);
}

void counter_set_destroy(struct counter_set *set) {
  if (!set)
    return;
  counter_set_close(set);
  turns_deinit(&set->turns);
  cpu_times_deinit(&set->times);
  free(set->failures);
  free(set->target.cgroup);
  free(set);
}

int counter_set_pin(struct counter_set *set) {
  return turns_init(&set->turns, set->plan);
}

static void set_turn_enabled(const struct counter_set *set, bool enabled) {
  for (size_t i = 0; i < counter_set_size(set); i++)
    for (size_t group = 0; group < set->plan->group_count; group++)
      if (turn_of(&set->turns, group) == set->turns.current)
        group_set_enabled(&counter_set_site(set, i)->groups[group].group, enabled);
}

void counter_set_rotate(struct counter_set *set) {
  if (set->turns.count < 2)
    return;
  set_turn_enabled(set, false);
  set->turns.current = (set->turns.current + 1) % set->turns.count;
  set_turn_enabled(set, true);
}

/* A pinned group's enabled time stops out of its turn, and in a child whose copy found no room. The
 * software group has the whole time. */
static void want_all_of_thread(const struct plan *plan, struct site_counts *site) {
  const struct plan_group *software = plan_group_of(plan, PMU_SOFTWARE, QUANTITY_CPU_TIME);
  if (!software || site->groups[software - plan->groups].state != GROUP_READ)
    return;
  double whole_ns = site->groups[software - plan->groups].delta.enabled_ns;
  for (size_t i = 0; i < plan->group_count; i++)
    if (site->groups[i].delta.wanted_ns < (1 - ENABLED_TOLERANCE) * whole_ns)
      site->groups[i].delta.wanted_ns = whole_ns;
}

/* A thread's group for one kind of core stays enabled while the thread runs on another kind, where
 * there is nothing for it to count. Each PMU's first group tells how the time was divided. */
static void discount_other_cores(const struct plan *plan, struct site_counts *site) {
  double running_ns[PMUS_MAX] = {0}, total_ns = 0;
  for (size_t i = plan->group_count; i-- > 0;)
    if (plan->groups[i].pmu != PMU_SOFTWARE && site->groups[i].state == GROUP_READ)
      running_ns[plan->groups[i].pmu] = site->groups[i].delta.running_ns;
  for (int pmu = 0; pmu < PMUS_MAX; pmu++)
    total_ns += running_ns[pmu];
  for (size_t i = 0; total_ns > 0 && i < plan->group_count; i++) {
    struct delta *delta = &site->groups[i].delta;
    int pmu = plan->groups[i].pmu;
    if (pmu != PMU_SOFTWARE)
      delta->wanted_ns = LARGER(delta->seen_ns, delta->wanted_ns * running_ns[pmu] / total_ns);
  }
}

static int read_site(struct counter_set *set, struct site_counts *site) {
  for (size_t i = 0; i < set->plan->group_count; i++) {
    struct site_group *member = &site->groups[i];
    if (member->group.count == 0) {
      member->state = member->wanted ? GROUP_NOT_OPEN : GROUP_UNUSED;
      continue;
    }
    member->state = GROUP_READ;
    int error = group_read(&member->group, &member->delta);
    if (error < 0)
      return error;
  }
  if (set->turns.count > 0)
    want_all_of_thread(set->plan, site);
  if (set->target.kind == TARGET_PID && catalog_pmu_count(set->catalog) > 1)
    discount_other_cores(set->plan, site);
  struct cpu_time now = cpu_times_get(&set->times, site->cpu);
  site->busy_share = cpu_time_busy_share(now, site->last_time);
  site->last_time = now;
  return 0;
}

bool counter_set_read(struct counter_set *set) {
  uint64_t now_ns = clock_monotonic_ns();
  set->elapsed_ns = (double)(now_ns - set->since_ns);
  set->since_ns = now_ns;
  if (counter_set_has_whole_cpus(set))
    cpu_times_read(&set->times);
  size_t count = counter_set_size(set), measured = 0;
  for (size_t i = 0; i < count; i++) {
    struct event_member *member = &set->events.members[i];
    int error = member->dead ? -ENODEV : read_site(set, member->events);
    if (error == -GROUP_NO_ROOM)
      turns_deinit(&set->turns);
    if (error == 0)
      measured++;
    member->dead = error < 0;
    counter_set_site(set, i)->measured = error == 0;
  }
  double read_ns = (double)(clock_monotonic_ns() - now_ns);
  set->skew_ns = LARGER(read_ns, set->read_ns);
  set->read_ns = read_ns;
  /* A thread's groups also count its children, so without one the sum is far from the truth. */
  if (set->target.kind == TARGET_PID && measured < count) {
    drops_add(DROP_UNCOUNTED_THREADS, count - measured);
    counter_set_close(set);
    return false;
  }
  return measured > 0;
}

bool counter_set_failed_with(const struct counter_set *set, int error) {
  for (size_t i = 0; i < set->plan->group_count; i++)
    if (set->failures[i].error == error)
      return true;
  return false;
}

static size_t descriptors_held(const struct counter_set *set) {
  size_t held = 0;
  for (size_t i = 0; i < counter_set_size(set); i++)
    for (size_t group = 0; group < set->plan->group_count; group++)
      held += counter_set_site(set, i)->groups[group].group.count;
  return held;
}

/* Whether the process's threads, as they are now, leave descriptors for one more of its groups. */
static bool has_room_for_more(const struct counter_set *set) {
  size_t open = 0, smallest_missing = GROUP_EVENTS_MAX;
  for (size_t i = 0; i < set->plan->group_count; i++) {
    if (set->failures[i].error == 0)
      open += set->plan->groups[i].count;
    else if (set->failures[i].error == -EMFILE)
      smallest_missing = SMALLER(smallest_missing, set->plan->groups[i].count);
  }
  CLEANUP_FREE pid_t *threads = NULL;
  size_t count = 0;
  if (target_list_threads(set->target.pid, &threads, &count) < 0)
    return false;
  size_t needed = (open + smallest_missing) * SMALLER(count, COUNTED_THREADS_MAX);
  return needed + group_descriptors_spared() <= descriptors_left() + descriptors_held(set);
}

/* The kernel's answer to a malformed or absent event will not change. */
static bool is_worth_reopening(const struct counter_set *set) {
  if (set->backoff > 0)
    return false;
  if (counter_set_failed_with(set, -EMFILE))
    return has_room_for_more(set);
  return counter_set_failed_with(set, -ENFILE) || counter_set_failed_with(set, -ENOMEM) ||
         counter_set_failed_with(set, -EBUSY) || descriptors_held(set) == 0;
}

int counter_set_update(struct counter_set *set, uint64_t identity, const struct cpu_list *cpus) {
  if (set->backoff > 0)
    set->backoff--;
  /* Groups that open late would miss the threads that began since, so a retry starts over. */
  if (set->target.kind == TARGET_PID && counter_set_size(set) > 0 && is_worth_reopening(set))
    counter_set_close(set);
  int error = event_set_follow(&set->events, identity, cpus);
  if (error == 0 && counter_set_failed_with(set, -GROUP_NO_ROOM)) {
    turns_deinit(&set->turns);
    counter_set_close(set);
    error = event_set_follow(&set->events, identity, cpus);
  }
  /* Opening and closing thousands of events is too dear to repeat every interval. */
  if (set->backoff == 0) {
    bool is_short = counter_set_failed_with(set, -EMFILE);
    set->next_backoff = is_short ? SMALLER(2 * set->next_backoff + 1, BACKOFF_MAX) : 0;
    set->backoff = set->next_backoff;
  }
  return error;
}
