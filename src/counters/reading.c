#include "counters/reading.h"

#include "base/util.h"

#include <math.h>

/* Unsigned subtraction is right across a wrap; a step of half the range is one backwards. */
static double step(uint64_t now, uint64_t before, bool *went_backwards) {
  uint64_t difference = now - before;
  if (difference <= INT64_MAX)
    return (double)difference;
  *went_backwards = true;
  return 0;
}

struct delta reading_subtract(const struct reading *now, const struct reading *before) {
  struct delta delta = {0};
  delta.enabled_ns = step(now->enabled_ns, before->enabled_ns, &delta.went_backwards);
  delta.running_ns = step(now->running_ns, before->running_ns, &delta.went_backwards);
  delta.enabled_ns = LARGER(delta.enabled_ns, delta.running_ns);
  delta.wanted_ns = delta.enabled_ns;
  delta.seen_ns = delta.running_ns;
  for (size_t i = 0; i < now->count; i++)
    delta.counts[i] = step(now->values[i], before->values[i], &delta.went_backwards);
  return delta;
}

double delta_scale(const struct delta *delta) {
  if (delta->went_backwards || delta->seen_ns < COVERAGE_MIN * delta->wanted_ns)
    return NAN;
  return delta->wanted_ns == 0 ? 0 : delta->wanted_ns / delta->seen_ns;
}
