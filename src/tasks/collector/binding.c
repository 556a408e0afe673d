/* Where each instrumented executable or library of a process gets its ITT calls pointed at us. */
#include "base/util.h"
#include "tasks/collector/handles.h"
#include "tasks/collector/nesting.h"
#include "tasks/collector/process.h"
#include "tasks/collector/spans.h"

#include <string.h>

#define CALL(owner, name)                                                                          \
  { "__itt_" #name, (itt_function *)owner##_##name }

static const struct {
  const char *name;
  itt_function *function;
} calls[] = {
    CALL(handles, domain_create),
    CALL(handles, string_handle_create),
    CALL(handles, clock_domain_create),
    CALL(handles, clock_domain_reset),
    CALL(nesting, task_begin),
    CALL(nesting, task_begin_fn),
    CALL(nesting, task_end),
    CALL(nesting, task_begin_ex),
    CALL(nesting, task_begin_fn_ex),
    CALL(nesting, task_end_ex),
    CALL(spans, task_begin_overlapped),
    CALL(spans, task_end_overlapped),
    CALL(spans, task_begin_overlapped_ex),
    CALL(spans, task_end_overlapped_ex),
    CALL(spans, frame_begin_v3),
    CALL(spans, frame_end_v3),
    CALL(spans, frame_submit_v3),
    {"__itt_get_timestamp", (itt_function *)collector_now_ns},
};

static itt_function *function_for(const struct itt_binding *binding) {
  for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
    if (strcmp(calls[i].name, binding->name) == 0)
      return calls[i].function;
  return binding->fallback;
}

/* Tables differ between versions, so entries go by name. Every slot is written: one left at its
 * stub would try to load a collector on each call. */
void __itt_api_init(struct itt_global *global, UNUSED int groups) {
  if (!global || !global->bindings)
    return;
  bool usable = process_load();
  for (const struct itt_binding *binding = global->bindings; binding->name; binding++)
    __atomic_store_n(binding->slot, usable ? function_for(binding) : binding->fallback,
                     __ATOMIC_RELEASE);
}
