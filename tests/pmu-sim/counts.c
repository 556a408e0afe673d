/* Counts are rates multiplied by running time, brought up to date when somebody looks. */
#include "sim.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

bool cgroup_holds(const char *ancestor, const char *path) {
  size_t length = strlen(ancestor);
  return strncmp(ancestor, path, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

static bool rule_matches(const struct rule *rule, const struct event *event) {
  /* An event that follows a thread goes by the rules of its PMU's first CPU. */
  int cpu = event->cpu;
  if (cpu == ANY_CPU)
    for (cpu = 0; cpu < machine.cpu_count - 1 && machine.cpus[cpu].pmu < event->pmu;)
      cpu++;
  return (rule->code == ANY_VALUE || (rule->code == event->code && rule->pmu == event->pmu)) &&
         (rule->config1 == ANY_VALUE || rule->config1 == event->attr.config1) &&
         cpu >= rule->first_cpu && cpu <= rule->last_cpu &&
         (!rule->cgroup || (event->cgroup && cgroup_holds(rule->cgroup, event->cgroup)));
}

double rule_value(enum rule_kind kind, const struct event *event, double otherwise) {
  for (size_t i = machine.rule_count; i-- > 0;)
    if (machine.rules[i].kind == kind && rule_matches(&machine.rules[i], event))
      return machine.rules[i].value;
  return otherwise;
}

static bool is_clock(const struct event *event) {
  return event->pmu == SOFTWARE_PMU && event->code <= PERF_COUNT_SW_TASK_CLOCK;
}

bool event_is_host_wide(const struct event *event) {
  return event->pid < 0 && !event->cgroup;
}

/* A CPU that polls is never halted. Its loop hits the first cache, so no load of it is slow. */
bool counts_when_idle(const struct event *event) {
  return is_clock(event) || (machine.traits[TRAIT_IDLE_POLLING] && event->pmu != SOFTWARE_PMU &&
                             !event_is_load_sampler(event));
}

/* A thread's or a cgroup's clock stands still while it is off the CPU. */
static void advance_to(struct event *leader, uint64_t now) {
  double elapsed_ns = (double)(now - leader->updated_ns);
  leader->updated_ns = now;
  if (!event_is_host_wide(leader))
    elapsed_ns *= leader->busy;
  for (struct event *member = leader; member; member = member->next_sibling) {
    if (!event_is_on(member))
      continue;
    member->enabled_ns += elapsed_ns;
    member->running_ns += elapsed_ns * leader->share;
    member->count += elapsed_ns * member->yield / NS_PER_S;
  }
}

void cpu_unsettle(int cpu) {
  if (machine.cpus[cpu].unsettled)
    return;
  uint64_t now = now_ns();
  for (struct event *leader = machine.cpus[cpu].groups; leader; leader = leader->next_group)
    advance_to(leader, now);
  machine.cpus[cpu].unsettled = true;
}

/* A thread's groups compete with those of every CPU, and its pinned ones displace them. */
void event_unsettle(const struct event *event) {
  if (event->box) {
    uncore_advance(event->leader, now_ns());
    return;
  }
  cpu_unsettle(event->cpu);
  cpu_unsettle(ANY_CPU);
  for (int cpu = 0; event->cpu == ANY_CPU && cpu < machine.cpu_count; cpu++)
    cpu_unsettle(cpu);
}

double rate_in(const struct event *event, char *cgroup) {
  if (is_clock(event))
    return NS_PER_S;
  if (event_is_load_sampler(event))
    return stream_rate_for(event);
  struct event inside = *event;
  inside.cgroup = cgroup;
  return rule_value(RULE_RATE, &inside, 0);
}

/* Put off until it is needed, so that opening many groups schedules them once. */
void cpu_settle(int cpu) {
  if (!machine.cpus[cpu].unsettled)
    return;
  machine.cpus[cpu].unsettled = false;
  for (struct event *leader = machine.cpus[cpu].groups; leader; leader = leader->next_group) {
    leader->busy = rule_value(RULE_BUSY, leader, 1);
    for (struct event *member = leader; member; member = member->next_sibling)
      member->rate = rate_in(member, member->cgroup) *
                     (event_is_host_wide(member) && !is_clock(member) ? leader->busy : 1);
  }
  schedule_cpu(cpu);
}

void group_advance(struct event *leader) {
  if (leader->box) {
    uncore_advance(leader, now_ns());
    return;
  }
  cpu_settle(leader->cpu);
  advance_to(leader, now_ns());
}

void counts_jump(int pmu, uint64_t code, uint64_t step) {
  for (int cpu = 0; cpu <= ANY_CPU; cpu++)
    for (struct event *leader = machine.cpus[cpu].groups; leader; leader = leader->next_group)
      for (struct event *member = leader; member; member = member->next_sibling)
        if (member->pmu == pmu && member->code == code)
          member->offset += step;
}

struct words {
  uint64_t *items;
  size_t count, room;
};

static void put(struct words *words, uint64_t wanted, uint64_t value) {
  if (wanted && words->count++ < words->room)
    words->items[words->count - 1] = value;
}

static void put_times(struct words *words, uint64_t format, const struct event *event) {
  put(words, format & PERF_FORMAT_TOTAL_TIME_ENABLED, (uint64_t)event->enabled_ns);
  put(words, format & PERF_FORMAT_TOTAL_TIME_RUNNING, (uint64_t)event->running_ns);
}

static void put_value(struct words *words, uint64_t format, const struct event *event) {
  put(words, true, event->offset + (uint64_t)event->count);
  if (!(format & PERF_FORMAT_GROUP))
    put_times(words, format, event);
  put(words, format & PERF_FORMAT_ID, event->id);
  put(words, format & PERF_FORMAT_LOST, event->lost);
}

static void put_group(struct words *words, uint64_t format, const struct event *leader) {
  uint64_t members = 0;
  for (const struct event *member = leader; member; member = member->next_sibling)
    members++;
  put(words, true, members);
  put_times(words, format, leader);
  for (const struct event *member = leader; member; member = member->next_sibling)
    put_value(words, format, member);
}

static void stop_if_thread_ended(struct event *leader) {
  if (leader->pid >= 0 && !leader->dead && kill(leader->pid, 0) < 0 && errno == ESRCH)
    for (struct event *member = leader; member; member = member->next_sibling)
      member->dead = true;
}

ssize_t event_read(struct event *event, void *buffer, size_t size) {
  group_advance(event->leader);
  if (event->box)
    uncore_note_read(event->leader);
  stop_if_thread_ended(event->leader);
  if (event->unschedulable)
    return 0;
  uint64_t format = event->attr.read_format;
  /* Reading an event also empties the hardware's sample buffer. */
  for (struct event *member = event->leader; member; member = member->next_sibling)
    if (member->ring && (member == event || format & PERF_FORMAT_GROUP))
      (member->ring->real_page ? backing_mirror : ring_publish)(member->ring);
  struct words words = {buffer, 0, size / sizeof(uint64_t)};
  if (format & PERF_FORMAT_GROUP)
    put_group(&words, format, event->leader);
  else
    put_value(&words, format, event);
  return words.count <= words.room ? (ssize_t)(words.count * sizeof(uint64_t)) : -ENOSPC;
}
