/* Spots counts that cannot be true, as from a virtual PMU that only pretends to count. The limits
 * are far outside what any real core does. */
#pragma once

#include "counters/tally.h"

/* Each returns false and says why when the counts should be withheld. */
bool counts_are_plausible(const struct tally *tally, struct problem *why);
bool topdown_is_plausible(const struct tally *tally, struct problem *why);
