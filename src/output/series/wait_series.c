#include "output/series/wait_series.h"

#include "kernel/cgroups.h"
#include "profile/waiter.h"

#include <math.h>

static void add_java_lock_threads(struct scopes *scopes, const char *cgroup, double threads) {
  for (size_t i = 0; i < scopes->count; i++) {
    struct scope_series *scope = scopes->items[i];
    if (scope->kind == SCOPE_ALL || (scope->cgroup && cgroup_contains(scope->cgroup, cgroup)))
      scope->java_lock_threads += threads;
  }
}

void wait_series_count_java_locks(struct scopes *scopes, const struct recording *recording) {
  for (size_t i = 0; i < scopes->count; i++)
    scopes->items[i]->java_lock_threads = 0;
  if (!recording || recording->end_ns <= recording->start_ns)
    return;
  const struct profile *profile = &recording->profile;
  double span_ns = (double)(recording->end_ns - recording->start_ns);
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (profile_event_is_wait(&profile->events[stack.labels.event]) &&
        profile_waits_for_java_lock(profile, &stack))
      add_java_lock_threads(scopes, profile_text(profile, stack.labels.cgroup),
                            (double)stack.weight / span_ns);
  }
}

/* A stack can come an interval late, and the part must not then exceed the whole. */
static double mutex_threads(const struct scope_series *scope) {
  const struct waiting_threads *threads = &scope->waits->threads;
  return fmin(threads->mutex + scope->java_lock_threads, threads->by_reason[WAIT_LOCK]);
}

void wait_series_send(const struct scope_series *scope, struct sender *sender) {
  const struct wait_values *values = scope->waits;
  const char *scope_name = scope->name;
  for (enum pressure_kind kind = 0; kind < PRESSURE_COUNT; kind++)
    send_gauge(sender, (struct family){"cpustall_pressure", scope_name, "percent"},
               pressure_name(kind), values->pressure[kind]);
  const struct waiting_threads *threads = &values->threads;
  struct family means = {"cpustall_wait", scope_name, "gauge"};
  send_gauge(sender, means, "run_queue", threads->run_queue);
  for (enum wait_reason reason = 0; reason < WAIT_REASON_COUNT; reason++)
    send_gauge(sender, means, wait_reason_name(reason), threads->by_reason[reason]);
  send_gauge(sender, means, "mutex", mutex_threads(scope));
  send_gauge(sender, (struct family){"cpustall_wait", scope_name, "latency"}, "run_queue_mean_ns",
             threads->run_queue_mean_ns);
}
