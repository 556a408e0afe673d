/* Which groups get a CPU's counters while one thread, one cgroup or neither runs there. Rather than
 * rotating groups in time, it tries each state of the rotation once. */
#include "sim.h"

#include <stdlib.h>

#define CODE_CYCLES 0x3c

/* The order of perf_event_sched_in. */
enum rank { CPU_PINNED, TASK_PINNED, CPU_FLEXIBLE, TASK_FLEXIBLE, RANK_COUNT };

struct queue {
  struct event **groups; /* the newest first */
  size_t count;
};

/* One state of the rotation. */
struct turn {
  struct placement own;
  struct placement host; /* in a guest, the counters that stand behind its own */
  bool subject_runs, samples_loads, some_group_waits;
  uint64_t unbacked; /* a bit for each of the subject's events that the host has no counter for */
};

int pmu_of_group(const struct event *leader) {
  while (leader->pmu == SOFTWARE_PMU && leader->next_sibling)
    leader = leader->next_sibling;
  return leader->pmu;
}

bool wants_counters(const struct event *leader) {
  return event_is_on(leader) && pmu_of_group(leader) != SOFTWARE_PMU;
}

/* As event_filter_match. */
bool accompanies(const struct event *group, const struct event *running) {
  if (group->cgroup)
    return running->cgroup && cgroup_holds(group->cgroup, running->cgroup);
  return group->pid < 0 || group->pid == running->pid;
}

static enum rank rank_of(const struct event *leader) {
  if (leader->pid < 0)
    return leader->attr.pinned ? CPU_PINNED : CPU_FLEXIBLE;
  return leader->attr.pinned ? TASK_PINNED : TASK_FLEXIBLE;
}

static void gather(struct queue queues[RANK_COUNT], int cpu, int pmu, const struct event *running) {
  for (struct event *group = machine.cpus[cpu].groups; group; group = group->next_group) {
    if (!wants_counters(group) || pmu_of_group(group) != pmu || !accompanies(group, running))
      continue;
    struct queue *queue = &queues[rank_of(group)];
    queue->groups = resize(queue->groups, (queue->count + 1) * sizeof *queue->groups);
    queue->groups[queue->count++] = group;
  }
}

/* KVM's pmc_reprogram_counter backs each of a guest's counters with a pinned event of the host. One
 * that finds no room there stands still, while the guest sees it running. */
static uint64_t back_on_host(struct turn *turn, const struct event *leader) {
  uint64_t unbacked = 0, bit = 1;
  for (const struct event *member = leader; member; member = member->next_sibling, bit <<= 1)
    if (!place_event(&turn->host, member))
      unbacked |= bit;
  return unbacked;
}

/* As merge_sched_in: once a group does not fit, no later one of its queue is tried. */
static void schedule_queue(struct turn *turn, const struct queue *queue, size_t rotations,
                           const struct event *subject) {
  for (size_t i = 0; i < queue->count; i++) {
    const struct event *group = queue->groups[queue->count - 1 - (rotations + i) % queue->count];
    if (!place_group(&turn->own, group)) {
      turn->some_group_waits = true;
      return;
    }
    uint64_t unbacked = machine.traits[TRAIT_HOST_WATCHDOG] ? back_on_host(turn, group) : 0;
    for (const struct event *member = group; member; member = member->next_sibling)
      turn->samples_loads |= event_is_load_sampler(member);
    if (group == subject) {
      turn->subject_runs = true;
      turn->unbacked = unbacked;
    }
  }
}

static struct turn schedule_pinned(const struct queue queues[RANK_COUNT], const struct cpu *cpu,
                                   const struct event *subject) {
  struct turn turn = {0};
  place_code(&turn.host, cpu->pmu, CODE_CYCLES);
  for (size_t i = 0; i < cpu->held_count; i++) {
    place_code(&turn.own, cpu->pmu, cpu->held[i]);
    place_code(&turn.host, cpu->pmu, cpu->held[i]);
  }
  schedule_queue(&turn, &queues[CPU_PINNED], 0, subject);
  schedule_queue(&turn, &queues[TASK_PINNED], 0, subject);
  return turn;
}

static bool is_silenced_by_loads(const struct turn *turn, const struct event *event) {
  return machine.traits[TRAIT_LOADS_TAKEN_ALONE] && turn->samples_loads &&
         event->pmu != SOFTWARE_PMU && !event_is_load_sampler(event) &&
         !(event->counters & ~machine.pmus[event->pmu].general_counters);
}

static void add_turn(struct shares *shares, const struct turn *turn, const struct event *subject) {
  if (!turn->subject_runs)
    return;
  shares->running++;
  size_t i = 0;
  for (const struct event *member = subject; member; member = member->next_sibling, i++)
    if (!(turn->unbacked >> i & 1) && !is_silenced_by_loads(turn, member))
      shares->counting[i]++;
}

static size_t states_of(const struct queue *queue) {
  return queue->count ? queue->count : 1;
}

/* perf_rotate_context turns the CPU's queue and the task's each within itself, while a group waits.
 */
struct shares contest_run(int cpu, const struct event *subject, const struct event *running) {
  struct queue queues[RANK_COUNT] = {0};
  gather(queues, cpu, pmu_of_group(subject), running);
  gather(queues, ANY_CPU, pmu_of_group(subject), running);
  struct turn pinned = schedule_pinned(queues, &machine.cpus[cpu], subject);
  size_t cpu_states = states_of(&queues[CPU_FLEXIBLE]);
  size_t task_states = states_of(&queues[TASK_FLEXIBLE]);
  struct shares shares = {0};
  size_t states = cpu_states * task_states;
  for (size_t i = 0; i < states; i++) {
    struct turn turn = pinned;
    turn.some_group_waits = false;
    schedule_queue(&turn, &queues[CPU_FLEXIBLE], i / task_states, subject);
    schedule_queue(&turn, &queues[TASK_FLEXIBLE], i % task_states, subject);
    add_turn(&shares, &turn, subject);
    if (i == 0 && !turn.some_group_waits)
      states = 1;
  }
  shares.running /= (double)states;
  for (size_t i = 0; i < MEMBERS_MAX; i++)
    shares.counting[i] /= (double)states;
  for (enum rank rank = 0; rank < RANK_COUNT; rank++)
    free(queues[rank].groups);
  return shares;
}
