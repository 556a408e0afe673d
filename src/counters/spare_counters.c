#include "counters/spare_counters.h"

#include "base/file.h"

static int add_event(struct spare_counters *spare, const struct event_code *code) {
  if (spare->count == TRIAL_EVENTS_MAX)
    return -EINVAL;
  const struct event_site self = {.kind = TARGET_PID, .handle = gettid(), .cpu = -1};
  struct perf_event_attr attr = perf_attr_for(code);
  /* The kernel's check passes over a disabled member, but not over a disabled leader. */
  attr.disabled = spare->count == 0;
  int fd = perf_open(&attr, &self, spare->count == 0 ? -1 : spare->fds[0]);
  if (fd < 0)
    return fd;
  spare->fds[spare->count++] = fd;
  return 0;
}

/* The leader goes last, or its members would each become a group and compete for counters. */
static void keep_first(struct spare_counters *spare, size_t count) {
  while (spare->count > count)
    close(spare->fds[--spare->count]);
}

static int add_group(struct spare_counters *spare, const struct plan *plan,
                     const struct plan_group *group) {
  int error = 0;
  for (size_t i = 0; error == 0 && i < group->count; i++)
    error = add_event(spare, &plan->nodes[group->counters[i]].code);
  return error;
}

/* Top-down comes first, because the kernel wants slots to lead its metrics. */
static int add_counting_groups(struct spare_counters *spare, const struct counter_set *set) {
  const struct plan *plan = set->plan;
  const struct plan_group *topdown = plan_group_of(plan, 0, QUANTITY_SLOTS);
  int error = topdown ? add_group(spare, plan, topdown) : 0;
  for (size_t i = 0; error == 0 && i < plan->group_count; i++) {
    const struct plan_group *group = &plan->groups[i];
    if (group != topdown && group->pmu == 0 && set->failures[i].error == 0)
      error = add_group(spare, plan, group);
  }
  return error;
}

static bool has_nmi_watchdog(void) {
  int64_t enabled;
  return file_read_integer(&enabled, "/proc/sys/kernel/nmi_watchdog") == 0 && enabled;
}

static int find_cycles(const struct plan *plan, struct event_code *ret) {
  const struct plan_group *group = plan_group_of(plan, 0, QUANTITY_CYCLES);
  int place = group ? plan_place_in_group(plan, group, QUANTITY_CYCLES) : -1;
  if (place < 0)
    return -ENOENT;
  *ret = plan->nodes[group->counters[place]].code;
  return 0;
}

int spare_counters_init(struct spare_counters *spare, const struct counter_set *set,
                        const struct sampler_demand *samplers, const struct event_code *locator) {
  spare->count = 0;
  int error = find_cycles(set->plan, &spare->cycles);
  if (error == 0)
    error = add_counting_groups(spare, set);
  for (size_t i = 0; error == 0 && i < samplers->count; i++)
    error = add_event(spare, &samplers->events[i]);
  if (error == 0 && locator)
    error = add_event(spare, locator);
  if (error == 0 && has_nmi_watchdog())
    error = add_event(spare, &spare->cycles);
  /* The host may need one for its own watchdog, and a guest's last counter then stands still. */
  if (error == 0 && catalog_cpu(set->catalog)->is_guest)
    error = add_event(spare, &spare->cycles);
  return error;
}

void spare_counters_deinit(struct spare_counters *spare) {
  keep_first(spare, 0);
}

bool spare_counters_hold(struct spare_counters *spare, const struct plan *plan,
                         const struct plan_group *group) {
  size_t before = spare->count;
  int error = add_group(spare, plan, group);
  keep_first(spare, before);
  return error == 0;
}

size_t spare_counters_count(struct spare_counters *spare) {
  size_t before = spare->count;
  while (add_event(spare, &spare->cycles) == 0)
    continue;
  size_t added = spare->count - before;
  keep_first(spare, before);
  return added;
}
