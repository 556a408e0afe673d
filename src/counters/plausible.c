#include "counters/plausible.h"

#include "base/clock.h"

#include <math.h>

#define CYCLES_PER_NS_MAX 20
#define IPC_MAX 32
#define EVENTS_PER_BUSY_SECOND_MIN 1e5
/* Below these, the moments between two reads and the scheduler's rounding would decide. */
#define BUSY_NS_MIN (50.0 * NS_PER_MS)
#define COUNT_MIN 1e6
/* Corrections and multiplexing push real shares somewhat outside 0 to 1. */
#define SHARE_TOLERANCE 0.15

/* Comparisons with an unknown count are false, so it raises no suspicion. */
bool counts_are_plausible(const struct tally *tally, struct problem *why) {
  double cycles = tally_total(tally, QUANTITY_CYCLES);
  double instructions = tally_total(tally, QUANTITY_INSTRUCTIONS);
  double busy_seconds = tally->known_busy_ns / NS_PER_S, enabled_ns = 0;
  for (int unit = 0; unit < PMUS_MAX; unit++) {
    int node = tally->plan->quantities[unit][QUANTITY_CYCLES];
    enabled_ns += node == NO_NODE ? 0 : tally->groups[tally->plan->nodes[node].group].enabled_ns;
  }
  /* A thread can be busy for long in the kernel, where we may be unable to count. */
  bool surely_busy = !tally->user_only && tally->known_busy_ns >= BUSY_NS_MIN;
  double least = EVENTS_PER_BUSY_SECOND_MIN * busy_seconds;
  if (tally->went_backwards)
    problem_set(why, 0, "a count went backwards");
  else if (cycles > COUNT_MIN && cycles > CYCLES_PER_NS_MAX * enabled_ns)
    problem_set(why, 0, "cycles ran at over %d GHz", CYCLES_PER_NS_MAX);
  else if (instructions > COUNT_MIN && instructions > IPC_MAX * cycles)
    problem_set(why, 0, "there were over %d instructions a cycle", IPC_MAX);
  else if (surely_busy && (cycles < least || instructions < least))
    problem_set(why, 0, "a busy CPU counted under %.0f cycles or instructions a second",
                EVENTS_PER_BUSY_SECOND_MIN);
  else
    return true;
  return false;
}

static bool unit_is_plausible(const struct tally *tally, int unit, struct problem *why) {
  double slots = tally_value(tally, unit, QUANTITY_SLOTS), sum = 0;
  double instructions = tally_value(tally, unit, QUANTITY_INSTRUCTIONS);
  bool in_range = true;
  for (enum quantity category = QUANTITY_LEVEL_1; category < QUANTITY_LEVEL_2; category++) {
    double share = tally_has(tally, unit, category) ? tally_value(tally, unit, category) : 0;
    in_range &= !(share < -SHARE_TOLERANCE || share > 1 + SHARE_TOLERANCE);
    sum += share;
  }
  if (slots == 0 && instructions > COUNT_MIN)
    problem_set(why, 0, "instructions retired but no slots were counted");
  /* The hardware rounds shares to 1/255, so a little work can truly read as none. */
  else if (tally_value(tally, unit, QUANTITY_RETIRING) == 0 && instructions > COUNT_MIN &&
           instructions > slots / 50)
    problem_set(why, 0, "instructions retired but no slots were retiring");
  else if (!in_range || fabs(sum - 1) > SHARE_TOLERANCE)
    problem_set(why, 0, "the top-down shares do not add up to the slots");
  else
    return true;
  return false;
}

bool topdown_is_plausible(const struct tally *tally, struct problem *why) {
  for (int unit = 0; unit < PMUS_MAX; unit++)
    if (tally_has(tally, unit, QUANTITY_SLOTS) && !unit_is_plausible(tally, unit, why))
      return false;
  return true;
}
