#include "profile/self_time.h"

#include "base/util.h"
#include "profile/waiter.h"

bool profile_frame_is_python(const struct profile *profile, struct profile_frame frame) {
  return frame.kind == FRAME_JIT && strstr(profile_text(profile, frame.function), ".py)");
}

static bool names_cpython(const char *file_name) {
  return starts_with(file_name, "python3") || starts_with(file_name, "libpython3");
}

/* Distributions strip CPython, so much of a hot Python function's time is in "python3.11+0x5afc40".
 * That time goes to the Python function, if only the interpreter stands between them. */
static size_t python_caller_level(const struct profile *profile,
                                  const struct profile_stack *stack) {
  struct profile_frame leaf = profile_frame_at(profile, stack->frames[0]);
  const char *function = profile_text(profile, leaf.function);
  if (!names_cpython(function) || !strstr(function, "+0x"))
    return 0;
  for (size_t level = 1; level < stack->depth; level++) {
    struct profile_frame frame = profile_frame_at(profile, stack->frames[level]);
    if (profile_frame_is_python(profile, frame))
      return level;
    if (frame.file != leaf.file)
      break;
  }
  return 0;
}

size_t profile_self_level(const struct profile *profile, const struct profile_stack *stack) {
  if (profile_event_is_wait(&profile->events[stack->labels.event]))
    return profile_waiter_level(profile, stack);
  return python_caller_level(profile, stack);
}
