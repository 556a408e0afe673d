/* Puts groups on counters. Rather than rotating them in time, it works out the share of time that
 * the kernel's rotation gives each. */
#include "sim.h"

#include <stdlib.h>

#define COUNTERS 64

enum shared_register { REGISTER_THRESHOLD, REGISTER_FRONTEND, REGISTER_COUNT };

struct placement {
  uint64_t occupants[COUNTERS]; /* the counters that each one's event could use; 0 when free */
  uint64_t registers[REGISTER_COUNT];
};

/* The groups that want a CPU's counters while one thread or cgroup runs there. */
struct contest {
  struct event **groups;
  size_t count;
};

uint64_t counters_for(const struct pmu *pmu, uint64_t code) {
  for (size_t i = 0; i < pmu->constraint_count; i++) {
    const struct constraint *constraint = &pmu->constraints[i];
    if ((code & constraint->mask) >= constraint->first &&
        (code & constraint->mask) <= constraint->last)
      return constraint->counters;
  }
  return pmu->general_counters;
}

/* Bipartite matching: an event may push another aside to a counter that suits it as well. */
static bool take_counter(struct placement *placement, uint64_t allowed, uint64_t *tried) {
  for (uint64_t left; (left = allowed & ~*tried);) {
    int counter = __builtin_ctzll(left);
    *tried |= UINT64_C(1) << counter;
    uint64_t occupant = placement->occupants[counter];
    if (!occupant || take_counter(placement, occupant, tried)) {
      placement->occupants[counter] = allowed;
      return true;
    }
  }
  return false;
}

/* Some events keep config1 in a register of which a CPU has one. */
static bool take_register(struct placement *placement, const struct event *event) {
  uint64_t code = event->code & 0xffff, value = event->attr.config1;
  bool frontend = (code & 0xff) == 0xc6 || code == 0x40ad || code == 0x4c2;
  if (!machine.pmus[event->pmu].intel || !value || (!frontend && code != CODE_LOADS))
    return true;
  uint64_t *shared = &placement->registers[frontend ? REGISTER_FRONTEND : REGISTER_THRESHOLD];
  if (!*shared)
    *shared = value;
  return *shared == value;
}

static bool place_event(struct placement *placement, const struct event *event) {
  return event->pmu == SOFTWARE_PMU || (take_counter(placement, event->counters, &(uint64_t){0}) &&
                                        take_register(placement, event));
}

static bool place_group(struct placement *placement, const struct event *leader) {
  struct placement trial = *placement;
  for (const struct event *member = leader; member; member = member->next_sibling)
    if ((member->enabled || member == leader) && !place_event(&trial, member))
      return false;
  *placement = trial;
  return true;
}

bool group_fits_empty_pmu(const struct event *newcomer) {
  struct placement placement = {0};
  return (newcomer->leader == newcomer || place_group(&placement, newcomer->leader)) &&
         place_event(&placement, newcomer);
}

static int pmu_of_group(const struct event *leader) {
  while (leader->pmu == SOFTWARE_PMU && leader->next_sibling)
    leader = leader->next_sibling;
  return leader->pmu;
}

static bool wants_counters(const struct event *leader) {
  return event_is_on(leader) && pmu_of_group(leader) != SOFTWARE_PMU;
}

/* Whether `group` is active whenever `running` is. */
static bool accompanies(const struct event *group, const struct event *running) {
  if (group->cgroup)
    return running->cgroup && cgroup_holds(group->cgroup, running->cgroup);
  return group->pid < 0 || group->pid == running->pid;
}

static void gather(struct contest *contest, int cpu, const struct event *running) {
  for (struct event *group = machine.cpus[cpu].groups; group; group = group->next_group) {
    if (wants_counters(group) && pmu_of_group(group) == pmu_of_group(running) &&
        accompanies(group, running)) {
      contest->groups = resize(contest->groups, (contest->count + 1) * sizeof *contest->groups);
      contest->groups[contest->count++] = group;
    }
  }
}

/* Pinned groups go first. The others go in turn until one does not fit, and the turn moves on by
 * one at each tick. Returns the share of `subject`. */
static double run_contest(struct contest *contest, const struct cpu *cpu, struct event *subject) {
  struct placement pinned = {0};
  for (size_t i = 0; i < cpu->held_count; i++)
    take_counter(&pinned, counters_for(&machine.pmus[cpu->pmu], cpu->held[i]), &(uint64_t){0});
  size_t flexible = 0, turns = 0;
  for (size_t i = 0; i < contest->count; i++) {
    struct event *group = contest->groups[i];
    if (!group->attr.pinned)
      contest->groups[flexible++] = group;
    else if (!place_group(&pinned, group) && group == subject)
      group->unschedulable = true;
  }
  if (subject->attr.pinned)
    return !subject->unschedulable;
  for (size_t first = 0; first < flexible; first++) {
    struct placement placement = pinned;
    for (size_t i = 0; i < flexible; i++) {
      const struct event *group = contest->groups[(first + i) % flexible];
      if (!place_group(&placement, group))
        break;
      turns += group == subject;
    }
  }
  return (double)turns / (double)flexible;
}

static int first_cpu_of(int pmu) {
  int cpu = 0;
  while (cpu < machine.cpu_count - 1 && machine.cpus[cpu].pmu != pmu)
    cpu++;
  return cpu;
}

static double share_beside(struct event *subject, const struct event *running) {
  struct contest contest = {0};
  int cpu = subject->cpu == ANY_CPU ? first_cpu_of(pmu_of_group(subject)) : subject->cpu;
  gather(&contest, cpu, running);
  gather(&contest, ANY_CPU, running);
  double share = run_contest(&contest, &machine.cpus[cpu], subject);
  free(contest.groups);
  return share;
}

static bool is_first_of_its_cgroup(const struct event *leader) {
  const struct event *other = leader->next_group;
  while (other && !(wants_counters(other) && other->cgroup_id == leader->cgroup_id))
    other = other->next_group;
  return !other;
}

/* A group competes with the groups of each cgroup below it for as long as that one runs. */
static double contested_share(struct event *subject) {
  double weight = 0, weighted_share = 0;
  for (struct event *other = machine.cpus[subject->cpu].groups; other; other = other->next_group) {
    if (other->cgroup && other->cgroup_id != subject->cgroup_id && wants_counters(other) &&
        accompanies(subject, other) && is_first_of_its_cgroup(other)) {
      weight += other->busy;
      weighted_share += other->busy * share_beside(subject, other);
    }
  }
  double whole = subject->cgroup && subject->busy > 0 ? subject->busy : 1;
  if (weight >= whole)
    return weighted_share / weight;
  return (weighted_share + (whole - weight) * share_beside(subject, subject)) / whole;
}

/* A thread is taken to spread its time evenly over the online CPUs. */
static double presence(const struct event *leader) {
  if (leader->pid < 0)
    return 1;
  int online = 0, suitable = 0, pmu = pmu_of_group(leader);
  for (int cpu = 0; cpu < machine.cpu_count; cpu++) {
    online += machine.cpus[cpu].online;
    suitable += machine.cpus[cpu].online &&
                (leader->cpu == ANY_CPU ? pmu == SOFTWARE_PMU || machine.cpus[cpu].pmu == pmu
                                        : cpu == leader->cpu);
  }
  return online ? (double)suitable / online : 0;
}

void schedule_cpu(int cpu) {
  for (struct event *leader = machine.cpus[cpu].groups; leader; leader = leader->next_group) {
    double allowed = 1;
    for (const struct event *member = leader; member; member = member->next_sibling) {
      double ruled = member->pmu == SOFTWARE_PMU ? 1 : rule_value(RULE_SHARE, member, 1);
      allowed = ruled < allowed ? ruled : allowed;
    }
    leader->share = allowed * presence(leader);
    if (wants_counters(leader))
      leader->share *= contested_share(leader);
  }
}
