#include "output/reports/event_sums.h"

#include "output/reports/services.h"

/* Names are cut to this, far beyond what the kernel allows a process or a thread. */
#define THREAD_KEY_NAME_MAX 255

int amount_count_under(struct intern *amounts, const void *key, size_t size,
                       const struct profile_stack *stack) {
  uint32_t id;
  if (intern_add(amounts, key, size, &id) < 0)
    return -ENOMEM;
  amount_add(intern_value(amounts, id), (struct amount){stack->samples, stack->weight});
  return 0;
}

static int count_function(struct event_sums *sums, const struct ranked_function *part) {
  uint32_t key[] = {part->process, part->function}, id;
  if (intern_add(&sums->functions, key, sizeof key, &id) < 0)
    return -ENOMEM;
  struct ranked_function *function = intern_value(&sums->functions, id);
  function->process = part->process;
  function->function = part->function;
  amount_add(&function->self, part->self);
  amount_add(&function->total, part->total);
  callee_vote_cast(&function->callees, part->callees.callee, part->callees.lead);
  return 0;
}

static int count_functions(struct event_sums *sums) {
  __attribute__((cleanup(ranking_deinit))) struct ranking ranking;
  int error = ranking_init(&ranking, sums->profile, &sums->filter);
  sums->whole = ranking.whole;
  for (size_t i = 0; !error && i < ranking.function_count; i++)
    error = count_function(sums, &ranking.functions[i]);
  for (uint32_t id = 0; !error && id < profile_caller_count(sums->profile); id++) {
    struct profile_caller caller = profile_caller_at(sums->profile, id);
    if (!caller.samples || !labels_match(sums->profile, &caller.labels, &sums->filter))
      continue;
    sums->has_callers = true;
    struct ranked_function part = {.process = caller.labels.process,
                                   .function = caller.function,
                                   .total = {caller.samples, caller.weight},
                                   .callees = caller.callees};
    error = count_function(sums, &part);
  }
  return error;
}

static int count_groups(struct event_sums *sums, const struct profile_stack *stack) {
  const struct profile *profile = sums->profile;
  const char *process = process_name(profile, stack->labels.process);
  const char *cgroup = profile_text(profile, stack->labels.cgroup);
  const char *thread = profile_text(profile, stack->labels.thread);
  const char *task = profile_text(profile, stack->labels.task);
  int error = amount_count_under(&sums->groups[BY_PROCESS], process, strlen(process), stack);
  if (!error && cgroup[0])
    error =
        amount_count_under(&sums->groups[BY_SERVICE], cgroup, service_path_length(cgroup), stack);
  if (!error && task[0])
    error = amount_count_under(&sums->groups[BY_TASK], task, strlen(task), stack);
  if (error < 0 || !thread[0])
    return error;
  char key[2 * (THREAD_KEY_NAME_MAX + 1)];
  int size = snprintf(key, sizeof key, "%.*s%c%.*s", THREAD_KEY_NAME_MAX, process, '\0',
                      THREAD_KEY_NAME_MAX, thread);
  return amount_count_under(&sums->groups[BY_THREAD], key, (size_t)size, stack);
}

static int count_stack(struct event_sums *sums, const struct profile_stack *stack) {
  struct amount amount = {stack->samples, stack->weight};
  amount_add(&sums->held, amount);
  if (stack->labels.cut)
    amount_add(&sums->cut, amount);
  if (stack->depth > 1)
    sums->has_callers = true;
  return count_groups(sums, stack);
}

int event_sums_init(struct event_sums *sums, const struct report *report, enum report_side side,
                    uint32_t event) {
  const struct recording *recording = report_recording(report, side);
  const struct profile *profile = &recording->profile;
  *sums = (struct event_sums){.profile = profile, .filter = report_filter(report, side, event)};
  if (profile->events[event].unit == PROFILE_NANOSECONDS)
    sums->measured_ns = recording_measured_ns(recording);
  intern_init(&sums->functions, sizeof(struct ranked_function), SIZE_MAX);
  for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
    intern_init(&sums->groups[grouping], sizeof(struct amount), SIZE_MAX);
  int error = count_functions(sums);
  for (uint32_t id = 0; !error && id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (labels_match(profile, &stack.labels, &sums->filter))
      error = count_stack(sums, &stack);
  }
  return error;
}

void event_sums_deinit(struct event_sums *sums) {
  intern_deinit(&sums->functions);
  for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
    intern_deinit(&sums->groups[grouping]);
}

const struct ranked_function *event_sums_function(const struct event_sums *sums, uint32_t process,
                                                  uint32_t function) {
  uint32_t key[] = {process, function}, id;
  return intern_find(&sums->functions, key, sizeof key, &id) ? intern_value(&sums->functions, id)
                                                             : NULL;
}
