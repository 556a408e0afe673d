#include "kernel/event_set.h"

#include "base/array.h"
#include "kernel/cgroups.h"

#include <errno.h>

/* How often to start over because the process made a thread while we were attaching. */
#define ATTACH_ATTEMPTS 3

static void close_member(struct event_set *set, struct event_member *member) {
  set->options.close(set->options.owner, member);
  free(member->events);
}

void event_set_close(struct event_set *set) {
  while (set->count > 0) {
    set->count--;
    close_member(set, &set->members[set->count]);
  }
  free(set->members);
  set->members = NULL;
  set->capacity = 0;
}

static int add_member(struct event_set *set, int thread, int cpu) {
  if (array_reserve(&set->members, &set->capacity, set->count + 1, sizeof *set->members) < 0)
    return -ENOMEM;
  struct event_member member = {
      .site = {.kind = set->options.target->kind, .handle = thread, .cpu = cpu},
      .events = calloc(1, set->options.events_size),
  };
  if (!member.events)
    return -ENOMEM;
  set->members[set->count++] = member;
  return 0;
}

size_t event_set_threads_left_out(const struct event_set *set) {
  size_t max_threads = set->options.max_threads;
  return set->thread_count > max_threads ? set->thread_count - max_threads : 0;
}

/* Returns the CPUs that keep their member. */
static struct cpu_list close_stale_cpus(struct event_set *set, const struct cpu_list *cpus) {
  struct cpu_list kept = {0};
  size_t count = 0;
  for (size_t i = 0; i < set->count; i++) {
    struct event_member *member = &set->members[i];
    if (member->dead || !cpu_list_has(cpus, member->site.cpu)) {
      close_member(set, member);
      continue;
    }
    cpu_list_add(&kept, member->site.cpu);
    set->members[count++] = *member;
  }
  set->count = count;
  return kept;
}

static int follow_cpus(struct event_set *set, const struct cpu_list *cpus) {
  struct cpu_list kept = close_stale_cpus(set, cpus);
  CLEANUP_CLOSE int cgroup_fd = -1;
  if (set->options.target->kind == TARGET_CGROUP) {
    cgroup_fd = cgroup_open(set->options.target->cgroup, NULL);
    if (cgroup_fd < 0)
      return cgroup_fd;
  }
  cpu_list_for_each (cpu, cpus)
    if (!cpu_list_has(&kept, cpu) && add_member(set, -1, cpu) < 0)
      return -ENOMEM;
  for (size_t i = 0; i < set->count; i++)
    set->members[i].site.handle = cgroup_fd;
  return set->options.open(set->options.owner, set->members, set->count);
}

static int add_thread(struct event_set *set, pid_t thread, const struct cpu_list *cpus) {
  if (!set->options.threads_on_each_cpu)
    return add_member(set, thread, -1);
  cpu_list_for_each (cpu, cpus)
    if (add_member(set, thread, cpu) < 0)
      return -ENOMEM;
  return 0;
}

static int compare_pids(const void *a, const void *b) {
  return *(const pid_t *)a - *(const pid_t *)b;
}

/* Sorts `before`. */
static bool gained_threads(pid_t pid, pid_t *before, size_t before_count) {
  CLEANUP_FREE pid_t *now = NULL;
  size_t count = 0;
  if (target_list_threads(pid, &now, &count) < 0)
    return false;
  qsort(before, before_count, sizeof *before, compare_pids);
  for (size_t i = 0; i < count; i++)
    if (!bsearch(&now[i], before, before_count, sizeof *before, compare_pids))
      return true;
  return false;
}

/* A thread that starts while we attach may or may not have inherited its parent's events, and
 * there is no telling. So the threads are listed again afterwards, and a new one starts us over. */
static int open_process(struct event_set *set, const struct cpu_list *cpus) {
  const struct event_set_options *options = &set->options;
  for (int attempt = 1;; attempt++) {
    CLEANUP_FREE pid_t *threads = NULL;
    int error = target_list_threads(options->target->pid, &threads, &set->thread_count);
    if (error < 0)
      return error;
    size_t attached = SMALLER(set->thread_count, options->max_threads);
    for (size_t i = 0; i < attached; i++)
      if (add_thread(set, threads[i], cpus) < 0)
        return -ENOMEM;
    error = options->open(options->owner, set->members, set->count);
    if (error < 0)
      return error;
    if (attached < set->thread_count)
      return 0;
    if (attempt == ATTACH_ATTEMPTS || !attached ||
        !gained_threads(options->target->pid, threads, attached))
      return 0;
    event_set_close(set);
  }
}

int event_set_follow(struct event_set *set, uint64_t identity, const struct cpu_list *cpus) {
  if (identity != set->identity)
    event_set_close(set);
  set->identity = identity;
  int error = 0;
  if (set->options.target->kind != TARGET_PID)
    error = follow_cpus(set, cpus);
  else if (set->count == 0)
    error = open_process(set, cpus);
  if (error < 0)
    event_set_close(set);
  return error;
}
