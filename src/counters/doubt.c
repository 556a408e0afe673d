#include "counters/doubt.h"

#include "base/clock.h"

#include <math.h>

/* The reasons below quote these three. */
#define CYCLES_PER_NS_MAX 20
#define IPC_MAX 32
#define EVENTS_PER_BUSY_SECOND_MIN 1e5
/* Below these, the moments between two reads and the scheduler's rounding would decide. */
#define BUSY_NS_MIN (50.0 * NS_PER_MS)
#define COUNT_MIN 1e6
/* Corrections and multiplexing push real shares somewhat outside 0 to 1. */
#define SHARE_TOLERANCE 0.15

/* What one interval shows. */
struct finding {
  const char *fault; /* or NULL */
  bool conclusive;   /* there was enough to go by, either way */
};

static double cycles_enabled_ns(const struct tally *tally) {
  double enabled_ns = 0;
  for (int unit = 0; unit < PMUS_MAX; unit++) {
    int node = tally->plan->quantities[unit][QUANTITY_CYCLES];
    enabled_ns += node == NO_NODE ? 0 : tally->groups[tally->plan->nodes[node].group].enabled_ns;
  }
  return enabled_ns;
}

/* Comparisons with an unknown count are false, so it neither raises suspicion nor clears it. */
static struct finding examine_counts(const struct tally *tally) {
  double cycles = tally_total(tally, QUANTITY_CYCLES);
  double instructions = tally_total(tally, QUANTITY_INSTRUCTIONS);
  double fewer = fmin(cycles, instructions);
  /* A thread can be busy for long in the kernel, where we may be unable to count. */
  bool surely_busy = !tally->user_only && tally->known_busy_ns >= BUSY_NS_MIN;
  /* That shows in any interval, so it need not be remembered. */
  if (tally->went_backwards)
    return (struct finding){"a count went backwards", false};
  if (cycles > COUNT_MIN && cycles > CYCLES_PER_NS_MAX * cycles_enabled_ns(tally))
    return (struct finding){"cycles ran at over 20 GHz", true};
  if (instructions > COUNT_MIN && instructions > IPC_MAX * cycles)
    return (struct finding){"there were over 32 instructions a cycle", true};
  if (surely_busy && fewer < EVENTS_PER_BUSY_SECOND_MIN * tally->known_busy_ns / NS_PER_S)
    return (struct finding){"a busy CPU counted under 100000 cycles or instructions a second",
                            true};
  return (struct finding){NULL, fewer > COUNT_MIN || (surely_busy && !isnan(fewer))};
}

static struct finding examine_unit(const struct tally *tally, int unit) {
  double slots = tally_value(tally, unit, QUANTITY_SLOTS), sum = 0;
  double instructions = tally_value(tally, unit, QUANTITY_INSTRUCTIONS);
  bool in_range = true, worked = (isnan(instructions) ? slots : instructions) > COUNT_MIN;
  for (enum quantity category = QUANTITY_LEVEL_1; category < QUANTITY_LEVEL_2; category++) {
    double share = tally_has(tally, unit, category) ? tally_value(tally, unit, category) : 0;
    in_range &= !(share < -SHARE_TOLERANCE || share > 1 + SHARE_TOLERANCE);
    sum += share;
  }
  if (slots == 0 && instructions > COUNT_MIN)
    return (struct finding){"instructions retired but no slots were counted", true};
  /* The hardware rounds shares to 1/255, so a little work can truly read as none. */
  if (tally_value(tally, unit, QUANTITY_RETIRING) == 0 && instructions > COUNT_MIN &&
      instructions > slots / 50)
    return (struct finding){"instructions retired but no slots were retiring", true};
  if (!in_range || fabs(sum - 1) > SHARE_TOLERANCE)
    return (struct finding){"the top-down shares do not add up to the slots", worked};
  return (struct finding){NULL, worked && !isnan(sum)};
}

static struct finding examine_topdown(const struct tally *tally) {
  struct finding all = {0};
  for (int unit = 0; unit < PMUS_MAX; unit++) {
    if (!tally_has(tally, unit, QUANTITY_SLOTS))
      continue;
    struct finding finding = examine_unit(tally, unit);
    if (finding.fault)
      return finding;
    all.conclusive |= finding.conclusive;
  }
  return all;
}

static const char *weigh(struct finding finding, const char **standing, const char *of_target) {
  if (finding.conclusive)
    return *standing = finding.fault;
  /* The standing reason comes first, as each change of reason is logged. */
  return *standing ? *standing : finding.fault ? finding.fault : of_target;
}

struct doubt doubt_judge(const struct tally *tally, struct doubt *standing, struct doubt target) {
  struct doubt doubt = {weigh(examine_counts(tally), &standing->counts, target.counts), NULL};
  /* Counts that are in doubt say nothing of the breakdown. */
  struct finding breakdown = doubt.counts ? (struct finding){0} : examine_topdown(tally);
  doubt.topdown = weigh(breakdown, &standing->topdown, target.topdown);
  return doubt;
}
