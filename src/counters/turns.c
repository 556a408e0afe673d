#include "counters/turns.h"

#include "counters/group.h"

/* Gives the next turn every waiting group that still fits. Returns whether any did. */
static bool fill_turn(struct turns *turns, const struct plan *plan, struct group *trials) {
  const struct event_site self = {.kind = TARGET_PID, .handle = gettid(), .cpu = -1};
  bool any = false;
  for (size_t i = 0; i < plan->group_count; i++) {
    const struct plan_group *planned = &plan->groups[i];
    int refused;
    if (turns->of_group[i] != NO_TURN || planned->pmu == PMU_SOFTWARE || planned->count == 0 ||
        group_open(&trials[i], plan, planned, &self, GROUP_PINNED, &refused) < 0)
      continue;
    turns->of_group[i] = turns->count;
    any = true;
  }
  for (size_t i = 0; i < plan->group_count; i++)
    group_close(&trials[i]);
  return any;
}

int turns_init(struct turns *turns, const struct plan *plan) {
  CLEANUP_FREE struct group *trials = calloc(plan->group_count + 1, sizeof *trials);
  *turns = (struct turns){.of_group = calloc(plan->group_count + 1, sizeof *turns->of_group)};
  if (!trials || !turns->of_group) {
    turns_deinit(turns);
    return -ENOMEM;
  }
  for (size_t i = 0; i < plan->group_count; i++)
    turns->of_group[i] = NO_TURN;
  while (fill_turn(turns, plan, trials))
    turns->count++;
  return 0;
}

void turns_deinit(struct turns *turns) {
  free(turns->of_group);
  *turns = (struct turns){0};
}
