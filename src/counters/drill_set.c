#include "counters/drill_set.h"

/* A group that is on the PMU runs for all the time that it is enabled, but for rounding. */
#define RUNNING_SHARE_MIN 0.97

struct drill_site {
  bool prepared, measured;
  int socket;
  struct delta delta;
  struct group groups[]; /* by turn; closed on another kind of core */
};

/* Only trying shows what other programs hold. The kernel puts a new group last, and does not rotate
 * before its next timer, so one that finds no room is disabled before it takes any from ours. */
static int open_turn(const struct drill_set *set, size_t turn, const struct event_member *member) {
  struct group *group = &((struct drill_site *)member->events)->groups[turn];
  struct plan_group planned = drill_plan_group(set->plan, set->turns->events[turn]);
  struct delta trial;
  int refused;
  int error = group_open(group, &set->plan->formulas, &planned, &member->site,
                         set->pinned ? GROUP_PINNED : GROUP_FLEXIBLE, &refused);
  if (error < 0)
    return error;
  error = group_read(group, &trial);
  group_set_enabled(group, false);
  if (error < 0)
    return error;
  /* On a hybrid CPU a thread may just be running on the other kind of core. */
  bool may_be_elsewhere = member->site.cpu < 0 && catalog_pmu_count(set->catalog) > 1;
  if (!may_be_elsewhere && trial.running_ns < RUNNING_SHARE_MIN * trial.enabled_ns)
    return -GROUP_NO_ROOM;
  return 0;
}

static void close_member(void *owner, struct event_member *member) {
  const struct drill_set *set = owner;
  struct drill_site *site = member->events;
  for (size_t turn = 0; turn < set->turns->count; turn++)
    group_close(&site->groups[turn]);
}

static int open_site(const struct drill_set *set, const struct event_member *member) {
  struct drill_site *site = member->events;
  site->prepared = true;
  site->socket = member->site.cpu < 0 ? -1 : cpu_socket(member->site.cpu);
  if (catalog_pmu_of_cpu(set->catalog, member->site.cpu) != 0)
    return 0;
  int error = 0;
  for (size_t turn = 0; error == 0 && turn < set->turns->count; turn++)
    error = open_turn(set, turn, member);
  return error < 0 ? error : group_set_enabled(&site->groups[set->turn], true);
}

static int open_members(void *owner, struct event_member *members, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (((struct drill_site *)members[i].events)->prepared)
      continue;
    int error = open_site(owner, &members[i]);
    /* A CPU may go offline, and a thread may end, just before we reach it. */
    if (error == -ENODEV || error == -ESRCH) {
      close_member(owner, &members[i]);
      members[i].dead = true;
    } else if (error < 0) {
      return error;
    }
  }
  return 0;
}

int drill_set_follow(struct drill_set *set, const struct counter_set *base,
                     const struct cpu_list *cpus) {
  int error = set->error;
  if (error < 0) {
    drill_set_close(set);
    return error;
  }
  set->events.options = (struct event_set_options){
      .target = &base->target,
      .events_size = sizeof(struct drill_site) + set->turns->count * sizeof(struct group),
      .max_threads = COUNTED_THREADS_MAX,
      .owner = set,
      .open = open_members,
      .close = close_member,
  };
  error = event_set_follow(&set->events, base->events.identity, cpus);
  if (error < 0)
    drill_set_close(set);
  return error;
}

void drill_set_close(struct drill_set *set) {
  event_set_close(&set->events);
  set->turn = 0;
  set->error = 0;
}

void drill_set_read(struct drill_set *set) {
  for (size_t i = 0; i < set->events.count; i++) {
    struct event_member *member = &set->events.members[i];
    struct drill_site *site = member->events;
    struct group *group = &site->groups[set->turn];
    site->measured = false;
    if (group->count == 0)
      continue;
    int error = group_read(group, &site->delta);
    site->measured = error == 0 && !site->delta.went_backwards;
    member->dead = error < 0;
    /* A CPU's member is replaced alone, but a thread's groups also count its children. */
    if (error < 0 && member->site.cpu < 0)
      set->error = error;
  }
}

struct turn_counts drill_set_sum(const struct drill_set *set, const struct scope *scope) {
  struct turn_counts sum = {0};
  for (size_t i = 0; set->error == 0 && i < set->events.count; i++) {
    const struct drill_site *site = set->events.members[i].events;
    if (!site->measured || (scope->kind == SCOPE_SOCKET && site->socket != scope->number))
      continue;
    sum.running_ns += site->delta.running_ns;
    for (size_t event = 0; event < site->groups[set->turn].count; event++)
      sum.counts[event] += site->delta.counts[event];
  }
  return sum;
}

void drill_set_rotate(struct drill_set *set) {
  size_t next = (set->turn + 1) % set->turns->count;
  for (size_t i = 0; next != set->turn && i < set->events.count; i++) {
    const struct drill_site *site = set->events.members[i].events;
    group_set_enabled(&site->groups[set->turn], false);
    group_set_enabled(&site->groups[next], true);
  }
  set->turn = next;
}
