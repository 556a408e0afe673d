#include "counters/reading.h"

#include "base/util.h"

#include <math.h>

/* Unsigned subtraction is right across a wrap; a step of half the range is one backwards. */
static double step(uint64_t now, uint64_t before, bool *went_backwards) {
  uint64_t difference = now - before;
  *went_backwards |= difference > INT64_MAX;
  return difference > INT64_MAX ? 0 : (double)difference;
}

struct change reading_subtract(const struct reading *now, const struct reading *before) {
  struct change change = {0};
  change.enabled_ns = step(now->enabled_ns, before->enabled_ns, &change.went_backwards);
  change.running_ns = step(now->running_ns, before->running_ns, &change.went_backwards);
  change.enabled_ns = LARGER(change.enabled_ns, change.running_ns);
  for (size_t i = 0; i < now->count; i++)
    change.counts[i] = step(now->values[i], before->values[i], &change.went_backwards);
  return change;
}

double change_scale(const struct change *change) {
  if (change->went_backwards || change->running_ns < COVERAGE_MIN * change->enabled_ns)
    return NAN;
  return change->enabled_ns == 0 ? 0 : change->enabled_ns / change->running_ns;
}
