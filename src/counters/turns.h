/* Rotation of pinned groups, which the kernel does not do.
 *
 * A thread's groups get counters beside a daemon's only when they are pinned, and pinned groups
 * must all fit at once. Where they do not, they are divided into turns that do, and their owner
 * enables one turn after another. Drilling down has turns of its own, in drill_plan.h. */
#pragma once

#include "counters/plan.h"

#define NO_TURN (-1)

/* All zero is no pinning. */
struct turns {
  int *of_group; /* NO_TURN for one that needs no counter, or does not fit even alone */
  int count, current;
};

/* Finds out what fits by opening the groups on the calling thread. */
int turns_init(struct turns *turns, const struct plan *plan);
void turns_deinit(struct turns *turns);

static inline int turn_of(const struct turns *turns, size_t group) {
  return turns->of_group ? turns->of_group[group] : NO_TURN;
}
