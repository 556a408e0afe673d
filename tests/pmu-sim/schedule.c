/* Works out each group's share of running time, and what its events count meanwhile.
 *
 * A group's enabled time is divided by what runs: each cgroup that has groups of its own, each
 * thread that has pinned ones, other work, and the idle task. Each part has its own contest for the
 * counters. Idle time adds running time, but no counts. */
#include "sim.h"

#include <stdlib.h>
#include <string.h>

/* Something that runs on a CPU and brings groups along. */
struct tenant {
  const struct event *group; /* one of them */
  double time;               /* its share of the CPU, less that of the cgroups below it */
};

struct tenants {
  struct tenant *items;
  size_t count;
  double time;
};

static int first_cpu_of(int pmu) {
  int cpu = 0;
  while (cpu < machine.cpu_count - 1 && machine.cpus[cpu].pmu != pmu)
    cpu++;
  return cpu;
}

static int online_count(void) {
  int count = 0;
  for (int cpu = 0; cpu < machine.cpu_count; cpu++)
    count += machine.cpus[cpu].online;
  return count;
}

static bool same_owner(const struct event *a, const struct event *b) {
  return a->pid == b->pid && a->cgroup_id == b->cgroup_id;
}

static void add_tenant(struct tenants *tenants, const struct event *group) {
  for (size_t i = 0; i < tenants->count; i++)
    if (same_owner(tenants->items[i].group, group))
      return;
  double time = rule_value(RULE_BUSY, group, 1);
  tenants->items = resize(tenants->items, (tenants->count + 1) * sizeof *tenants->items);
  tenants->items[tenants->count++] =
      (struct tenant){group, group->cgroup ? time : time / online_count()};
}

/* A thread's flexible groups come last, and so take nothing from a CPU's. */
static void add_tenants(struct tenants *tenants, int cpu, const struct event *subject) {
  for (const struct event *other = machine.cpus[cpu].groups; other; other = other->next_group)
    if ((other->cgroup || (other->pid >= 0 && other->attr.pinned)) && wants_counters(other) &&
        !same_owner(other, subject) && accompanies(subject, other))
      add_tenant(tenants, other);
}

static int deepest_first(const void *a, const void *b) {
  const char *first = ((const struct tenant *)a)->group->cgroup;
  const char *second = ((const struct tenant *)b)->group->cgroup;
  return (int)strlen(second ?: "") - (int)strlen(first ?: "");
}

static struct tenants find_tenants(const struct event *subject) {
  struct tenants tenants = {0};
  if (subject->pid >= 0)
    return tenants;
  add_tenants(&tenants, subject->cpu, subject);
  add_tenants(&tenants, ANY_CPU, subject);
  if (tenants.count)
    qsort(tenants.items, tenants.count, sizeof *tenants.items, deepest_first);
  for (struct tenant *tenant = tenants.items; tenant < tenants.items + tenants.count; tenant++) {
    for (const struct tenant *inner = tenants.items; inner < tenant; inner++)
      if (tenant->group->cgroup && accompanies(tenant->group, inner->group))
        tenant->time -= inner->time;
    tenant->time = tenant->time > 0 ? tenant->time : 0;
    tenants.time += tenant->time;
  }
  return tenants;
}

/* For `weight` of the subject's enabled time, the owner of `running` is on the CPU. */
static void add_part(struct event *subject, const struct event *running, double weight, bool idle) {
  if (weight <= 0)
    return;
  struct shares shares = {.running = 1};
  for (size_t i = 0; i < MEMBERS_MAX; i++)
    shares.counting[i] = 1;
  if (wants_counters(subject)) {
    int cpu = subject->cpu == ANY_CPU ? first_cpu_of(pmu_of_group(subject)) : subject->cpu;
    shares = contest_run(cpu, subject, running);
    subject->unschedulable = subject->attr.pinned && shares.running == 0;
  }
  subject->share += weight * shares.running;
  size_t i = 0;
  for (struct event *member = subject; member; member = member->next_sibling, i++)
    if (!idle || counts_when_idle(member))
      member->yield += weight * shares.counting[i] * rate_in(member, running->cgroup);
}

static void divide_time(struct event *subject) {
  struct tenants tenants = wants_counters(subject) ? find_tenants(subject) : (struct tenants){0};
  /* Only a CPU's own clock goes on while it is idle. */
  double working = event_is_host_wide(subject) ? subject->busy : 1;
  /* A test may well leave each of many cgroups running all the time. */
  double whole = tenants.time > subject->busy ? tenants.time : subject->busy;
  for (size_t i = 0; whole > 0 && i < tenants.count; i++)
    add_part(subject, tenants.items[i].group, working * tenants.items[i].time / whole, false);
  add_part(subject, subject, whole > 0 ? working * (1 - tenants.time / whole) : working, false);
  add_part(subject, subject, 1 - working, true);
  free(tenants.items);
}

/* A thread is taken to spread its time evenly over the online CPUs. */
static double presence(const struct event *leader) {
  if (leader->pid < 0)
    return 1;
  int suitable = 0, pmu = pmu_of_group(leader);
  for (int cpu = 0; cpu < machine.cpu_count; cpu++)
    suitable += machine.cpus[cpu].online &&
                (leader->cpu == ANY_CPU ? pmu == SOFTWARE_PMU || machine.cpus[cpu].pmu == pmu
                                        : cpu == leader->cpu);
  return suitable ? (double)suitable / online_count() : 0;
}

static double share_left_by_others(const struct event *leader) {
  double allowed = 1;
  for (const struct event *member = leader; member; member = member->next_sibling) {
    double ruled = member->pmu == SOFTWARE_PMU ? 1 : rule_value(RULE_SHARE, member, 1);
    allowed = ruled < allowed ? ruled : allowed;
  }
  return allowed;
}

void schedule_cpu(int cpu) {
  for (struct event *leader = machine.cpus[cpu].groups; leader; leader = leader->next_group) {
    leader->share = 0;
    for (struct event *member = leader; member; member = member->next_sibling)
      member->yield = 0;
    divide_time(leader);
    double factor = share_left_by_others(leader) * presence(leader);
    leader->share *= factor;
    for (struct event *member = leader; member; member = member->next_sibling)
      member->yield *= factor;
  }
}
