#include "tasks/collector/nesting.h"

#include "tasks/collector/measure.h"

#include <string.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))

static void remove_task(struct thread *thread, uint32_t index) {
  thread->depth--;
  memmove(&thread->tasks[index], &thread->tasks[index + 1],
          (thread->depth - index) * sizeof thread->tasks[0]);
}

static ALWAYS_INLINE void begin(const struct itt_domain *domain, enum subject_kind kind,
                                const void *subject, const struct itt_clock *clock,
                                uint64_t ticks) {
  struct thread *thread = process_thread();
  if (RARELY(!thread))
    return;
  /* Giving up the outermost lets a program that forgets to end tasks still be measured. */
  if (RARELY(thread->depth == NESTING_MAX)) {
    remove_task(thread, 0);
    store_miss_task(thread->store);
  }
  struct open_task *task = &thread->tasks[thread->depth++];
  task->domain = domain;
  task->name = measure_name(thread, domain, kind, subject);
  task->began = measure_now(clock, ticks);
  history_add(&thread->history, thread->store, task->began.ns, task->name);
}

/* One domain has two handles if the program made it both before and after loading us. */
static bool is_same_domain(const struct itt_domain *a, const struct itt_domain *b) {
  return a == b || (a && b && a->name && b->name && strcmp(a->name, b->name) == 0);
}

/* Libraries do not know of each other's tasks, so an end is for the innermost of its own domain. */
static bool bring_to_top(struct thread *thread, const struct itt_domain *domain) {
  for (uint32_t i = thread->depth; i-- > 0;) {
    if (is_same_domain(thread->tasks[i].domain, domain)) {
      struct open_task task = thread->tasks[i];
      remove_task(thread, i);
      thread->tasks[thread->depth++] = task;
      return true;
    }
  }
  return false;
}

static ALWAYS_INLINE void end(const struct itt_domain *domain, const struct itt_clock *clock,
                              uint64_t ticks) {
  struct moment ended = measure_now(clock, ticks);
  struct thread *thread = pthread_getspecific(process_thread_key);
  if (RARELY(!thread || !thread->depth))
    return;
  if (RARELY(thread->tasks[thread->depth - 1].domain != domain) && !bring_to_top(thread, domain))
    return;
  const struct open_task *task = &thread->tasks[--thread->depth];
  history_add(&thread->history, thread->store, ended.ns,
              thread->depth ? task[-1].name : REGION_NO_TASK);
  measure_count(thread, task->name, measure_duration_ns(&task->began, &ended), ended.ns);
}

void nesting_task_begin(const struct itt_domain *domain, UNUSED struct itt_id id,
                        UNUSED struct itt_id parent, const struct itt_string *name) {
  begin(domain, SUBJECT_STRING, name, NULL, ITT_TIMESTAMP_NONE);
}

void nesting_task_begin_fn(const struct itt_domain *domain, struct itt_id id, struct itt_id parent,
                           const void *function) {
  nesting_task_begin_fn_ex(domain, NULL, ITT_TIMESTAMP_NONE, id, parent, function);
}

void nesting_task_end(const struct itt_domain *domain) {
  end(domain, NULL, ITT_TIMESTAMP_NONE);
}

void nesting_task_begin_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                           uint64_t ticks, UNUSED struct itt_id id, UNUSED struct itt_id parent,
                           const struct itt_string *name) {
  begin(domain, SUBJECT_STRING, name, clock, ticks);
}

void nesting_task_begin_fn_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                              uint64_t ticks, UNUSED struct itt_id id, UNUSED struct itt_id parent,
                              const void *function) {
  begin(domain, SUBJECT_FUNCTION, function, clock, ticks);
}

void nesting_task_end_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                         uint64_t ticks) {
  end(domain, clock, ticks);
}
