#include "counters/watch.h"

#include "base/clock.h"
#include "base/drops.h"
#include "kernel/cgroups.h"

#include <errno.h>
#include <string.h>

/* After this many refusals in one update, a group is not tried on the remaining sites. */
#define REFUSALS_MAX 4
#define PAUSE_MAX 64
#define LISTING_TRIES 3
#define ROOT_CGROUP_ID 1

int watch_create(const struct plan *plan, const struct catalog *catalog,
                 const struct target *target, struct watch **ret) {
  struct watch *watch = calloc(1, sizeof *watch);
  if (!watch)
    return -ENOMEM;
  *watch = (struct watch){.plan = plan, .catalog = catalog, .target = *target};
  watch->target.cgroup = target->cgroup ? strdup(target->cgroup) : NULL;
  watch->refusals = calloc(plan->group_count + 1, sizeof *watch->refusals);
  if (!watch->refusals || (target->cgroup && !watch->target.cgroup)) {
    watch_destroy(watch);
    return -ENOMEM;
  }
  *ret = watch;
  return 0;
}

static void site_destroy(const struct watch *watch, struct site *site) {
  for (size_t i = 0; i < watch->plan->group_count; i++)
    group_close(&site->groups[i].group);
  free(site);
}

void watch_close(struct watch *watch) {
  while (watch->site_count > 0)
    site_destroy(watch, watch->sites[--watch->site_count]);
}

void watch_destroy(struct watch *watch) {
  if (!watch)
    return;
  watch_close(watch);
  cpu_times_deinit(&watch->times);
  free(watch->sites);
  free(watch->refusals);
  free(watch->target.cgroup);
  free(watch);
}

bool watch_has_whole_cpus(const struct watch *watch) {
  return watch->target.kind == TARGET_HOST ||
         (watch->target.kind == TARGET_CGROUP && watch->identity == ROOT_CGROUP_ID);
}

/* A thread's group for one kind of core stays enabled while the thread runs on another kind, where
 * there is nothing for it to count. Each PMU's first group tells how the time was divided. */
static void discount_other_cores(const struct watch *watch, struct site *site) {
  const struct plan *plan = watch->plan;
  double running_ns[PMUS_MAX] = {0}, total_ns = 0;
  for (size_t i = plan->group_count; i-- > 0;)
    if (plan->groups[i].unit != UNIT_SOFTWARE && site->groups[i].state == SITE_READ)
      running_ns[plan->groups[i].unit] = site->groups[i].change.running_ns;
  for (int unit = 0; unit < PMUS_MAX; unit++)
    total_ns += running_ns[unit];
  for (size_t i = 0; total_ns > 0 && i < plan->group_count; i++) {
    struct change *change = &site->groups[i].change;
    if (plan->groups[i].unit != UNIT_SOFTWARE)
      change->enabled_ns = LARGER(change->running_ns,
                                  change->enabled_ns * running_ns[plan->groups[i].unit] / total_ns);
  }
}

static bool site_read(struct watch *watch, struct site *site) {
  for (size_t i = 0; i < watch->plan->group_count; i++) {
    struct site_group *member = &site->groups[i];
    member->state = member->group.count ? SITE_READ : member->wanted ? SITE_REFUSED : SITE_UNUSED;
    if (member->state == SITE_READ && group_read(&member->group, &member->change) < 0)
      return false;
  }
  if (watch->target.kind == TARGET_PID && catalog_pmu_count(watch->catalog) > 1)
    discount_other_cores(watch, site);
  double busy_ns = cpu_times_busy_ns(&watch->times, site->id);
  site->busy_ns = busy_ns - site->busy_since_ns;
  site->busy_since_ns = busy_ns;
  return true;
}

bool watch_read(struct watch *watch) {
  uint64_t now_ns = clock_monotonic_ns();
  watch->elapsed_ns = (double)(now_ns - watch->since_ns);
  watch->since_ns = now_ns;
  if (watch_has_whole_cpus(watch))
    cpu_times_read(&watch->times);
  size_t measured = 0;
  for (size_t i = 0; i < watch->site_count; i++)
    measured += watch->sites[i]->measured = site_read(watch, watch->sites[i]);
  double read_ns = (double)(clock_monotonic_ns() - now_ns);
  watch->blur_ns = LARGER(read_ns, watch->read_ns);
  watch->read_ns = read_ns;
  /* A thread's groups also count its children, so without one the sum is far from the truth. */
  if (watch->target.kind == TARGET_PID && measured < watch->site_count) {
    drops_add(DROP_UNCOUNTED_THREADS, watch->site_count - measured);
    watch_close(watch);
    return false;
  }
  return measured > 0;
}

/* A negative `unit` wants the groups of every PMU. */
static int add_site(struct watch *watch, int id, int socket, int unit) {
  const struct plan *plan = watch->plan;
  if (array_reserve(&watch->sites, &watch->site_capacity, watch->site_count + 1,
                    sizeof *watch->sites) < 0)
    return -ENOMEM;
  struct site *site = calloc(1, sizeof *site + plan->group_count * sizeof *site->groups);
  if (!site)
    return -ENOMEM;
  site->id = id;
  site->socket = socket;
  site->measured = true;
  site->busy_since_ns = cpu_times_busy_ns(&watch->times, id);
  for (size_t i = 0; i < plan->group_count; i++)
    site->groups[i].wanted = plan->groups[i].count && (unit < 0 || plan->groups[i].unit == unit ||
                                                       plan->groups[i].unit == UNIT_SOFTWARE);
  watch->sites[watch->site_count++] = site;
  return 0;
}

static void open_group(struct watch *watch, size_t index, struct site *site, int cgroup_fd) {
  struct site_group *member = &site->groups[index];
  struct refusal *refusal = &watch->refusals[index];
  bool is_thread = watch->target.kind == TARGET_PID;
  struct event_site where = {watch->target.kind, is_thread ? site->id : cgroup_fd,
                             is_thread ? -1 : site->id};
  if (!member->wanted || member->group.count || refusal->sites >= REFUSALS_MAX)
    return;
  int node,
      error = group_open(&member->group, watch->plan, &watch->plan->groups[index], &where, &node);
  if (is_thread && error == -ESRCH)
    member->wanted = false;
  else if (error < 0)
    *refusal = (struct refusal){error, node, refusal->sites + 1, refusal->logged_error};
}

/* A group that is missing on some sites sends nothing, so its descriptors serve others better. */
static void open_everywhere(struct watch *watch, size_t index, int cgroup_fd) {
  struct refusal *refusal = &watch->refusals[index];
  if (refusal->error == -EMFILE && watch->pause > 0)
    return;
  *refusal = (struct refusal){.logged_error = refusal->logged_error};
  for (size_t i = 0; i < watch->site_count && refusal->error != -EMFILE; i++)
    open_group(watch, index, watch->sites[i], cgroup_fd);
  for (size_t i = 0; i < watch->site_count && refusal->error == -EMFILE; i++)
    group_close(&watch->sites[i]->groups[index].group);
}

static void open_groups(struct watch *watch, int cgroup_fd) {
  bool short_of_descriptors = false;
  watch->descriptors_needed = 0;
  for (size_t index = 0; index < watch->plan->group_count; index++) {
    open_everywhere(watch, index, cgroup_fd);
    short_of_descriptors |= watch->refusals[index].error == -EMFILE;
    for (size_t i = 0; i < watch->site_count; i++)
      if (watch->sites[i]->groups[index].wanted)
        watch->descriptors_needed += watch->plan->groups[index].count;
  }
  /* Opening and closing thousands of events is too dear to repeat every interval. */
  if (watch->pause == 0) {
    watch->next_pause = short_of_descriptors ? SMALLER(2 * watch->next_pause + 1, PAUSE_MAX) : 0;
    watch->pause = watch->next_pause;
  }
}

/* Returns the CPUs that keep their site. */
static struct cpu_list drop_stale_cpus(struct watch *watch, const struct cpu_list *cpus) {
  struct cpu_list kept = {0};
  size_t count = 0;
  for (size_t i = 0; i < watch->site_count; i++) {
    struct site *site = watch->sites[i];
    if (site->measured && cpu_list_has(cpus, site->id)) {
      cpu_list_add(&kept, site->id);
      watch->sites[count++] = site;
    } else {
      site_destroy(watch, site);
    }
  }
  watch->site_count = count;
  return kept;
}

static int update_cpus(struct watch *watch, const struct cpu_list *cpus) {
  struct cpu_list kept = drop_stale_cpus(watch, cpus);
  bool starts = watch->site_count == 0;
  CLEANUP_CLOSE int cgroup_fd = -1;
  if (watch->target.kind == TARGET_CGROUP &&
      (cgroup_fd = cgroup_open(watch->target.cgroup, NULL)) < 0)
    return cgroup_fd;
  cpu_list_for_each (cpu, cpus) {
    if (cpu_list_has(&kept, cpu))
      continue;
    int unit = catalog_unit_of_cpu(watch->catalog, cpu);
    /* Leave a CPU that no PMU claims yet for the next update. */
    if (unit < 0 && catalog_pmu_count(watch->catalog) > 0)
      continue;
    if (add_site(watch, cpu, cpu_socket(cpu), unit) < 0) {
      watch_close(watch);
      return -ENOMEM;
    }
  }
  open_groups(watch, cgroup_fd);
  if (starts)
    watch->since_ns = clock_monotonic_ns();
  return 0;
}

static bool has_site(const struct watch *watch, int id) {
  for (size_t i = 0; i < watch->site_count; i++)
    if (watch->sites[i]->id == id)
      return true;
  return false;
}

static int open_threads(struct watch *watch, const pid_t *threads, size_t count) {
  watch_close(watch);
  for (size_t i = 0; i < SMALLER(count, WATCH_THREADS_MAX); i++)
    if (add_site(watch, threads[i], -1, -1) < 0)
      return -ENOMEM;
  open_groups(watch, -1);
  watch->since_ns = clock_monotonic_ns();
  return 0;
}

/* A thread that starts while we open may or may not have inherited its parent's groups. So the
 * threads are listed again afterwards, and a new one makes us start over. */
static int open_process(struct watch *watch) {
  for (int tries = 0;; tries++) {
    CLEANUP_FREE pid_t *threads = NULL;
    size_t count = 0, known = 0;
    int error = target_list_threads(watch->target.pid, &threads, &count);
    if (error < 0)
      return tries > 0 && error == -ESRCH ? 0 : error;
    while (known < count && has_site(watch, threads[known]))
      known++;
    if (known == count)
      return 0;
    if ((error = open_threads(watch, threads, count)) < 0)
      return error;
    if (count > WATCH_THREADS_MAX)
      drops_add(DROP_UNCOUNTED_THREADS, count - WATCH_THREADS_MAX);
    if (count > WATCH_THREADS_MAX || tries + 1 == LISTING_TRIES)
      return 0;
  }
}

static bool counts_anything(const struct watch *watch) {
  for (size_t i = 0; i < watch->site_count; i++)
    for (size_t group = 0; group < watch->plan->group_count; group++)
      if (watch->sites[i]->groups[group].group.count)
        return true;
  return false;
}

/* The kernel's answer to a malformed or absent event will not change. */
static bool is_worth_retrying(const struct watch *watch) {
  if (watch->pause > 0)
    return false;
  for (size_t i = 0; i < watch->plan->group_count; i++) {
    int error = watch->refusals[i].error;
    if (error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -EBUSY)
      return true;
  }
  return !counts_anything(watch);
}

/* Groups that open late would miss the threads that began since, so a retry starts over. */
static int reopen_process(struct watch *watch) {
  watch_close(watch);
  int error = open_process(watch);
  if (error < 0)
    watch_close(watch);
  return error;
}

int watch_update(struct watch *watch, uint64_t identity, const struct cpu_list *cpus) {
  if (identity != watch->identity)
    watch_close(watch);
  watch->identity = identity;
  watch->pause -= watch->pause > 0;
  bool is_process = watch->target.kind == TARGET_PID;
  if (is_process && !is_worth_retrying(watch))
    return 0;
  return is_process ? reopen_process(watch) : update_cpus(watch, cpus);
}
