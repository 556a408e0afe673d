#include "output/series/name_budget.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/hash.h"
#include "base/util.h"

#include <errno.h>
#include <string.h>

#define NS_PER_HOUR (3600 * NS_PER_S)
#define HOURS_PER_WEEK 168
#define GENERATION_MAX_BYTES MIB
#define SHARE_FOR_LAST_NAME 0.10
#define SAMPLES_FOR_RESERVE 5

void name_budget_init(struct name_budget *budget, uint64_t per_day) {
  *budget = (struct name_budget){.per_day = per_day};
  intern_init(&budget->recent, 0, GENERATION_MAX_BYTES);
  intern_init(&budget->older, 0, GENERATION_MAX_BYTES);
}

void name_budget_deinit(struct name_budget *budget) {
  intern_deinit(&budget->recent);
  intern_deinit(&budget->older);
}

size_t name_budget_bytes(const struct name_budget *budget) {
  return intern_bytes(&budget->recent) + intern_bytes(&budget->older);
}

static void forget_older(struct name_budget *budget) {
  intern_deinit(&budget->older);
  budget->older = budget->recent;
  intern_init(&budget->recent, 0, GENERATION_MAX_BYTES);
}

void name_budget_advance(struct name_budget *budget, uint64_t now_ns) {
  while (budget->hour < now_ns / NS_PER_HOUR) {
    uint64_t *expired = &budget->spent_in_hour[++budget->hour % NAME_BUDGET_HOURS];
    budget->spent -= *expired;
    *expired = 0;
    if (budget->hour % HOURS_PER_WEEK == 0)
      forget_older(budget);
  }
}

/* A name that cannot be remembered is only paid for again. */
static void remember(struct name_budget *budget, uint64_t hash) {
  uint32_t id;
  if (intern_add(&budget->recent, &hash, sizeof hash, &id) == -ENOSPC) {
    forget_older(budget);
    intern_add(&budget->recent, &hash, sizeof hash, &id);
  }
}

static bool can_afford(const struct name_budget *budget, struct name_claim claim) {
  if (budget->spent >= budget->per_day - (claim.is_leaf ? 0 : budget->per_day / 4))
    return false;
  double reserve_spent = 2 * (double)budget->spent / (double)budget->per_day - 1;
  return reserve_spent < 0 || (claim.samples >= SAMPLES_FOR_RESERVE &&
                               claim.share >= reserve_spent * SHARE_FOR_LAST_NAME);
}

bool name_budget_admit(struct name_budget *budget, const char *name, struct name_claim claim) {
  uint64_t hash = hash_bytes(name, strlen(name));
  uint32_t id;
  if (!intern_find(&budget->recent, &hash, sizeof hash, &id) &&
      !intern_find(&budget->older, &hash, sizeof hash, &id)) {
    if (!can_afford(budget, claim)) {
      drops_add(DROP_NEW_NAMES, 1);
      return false;
    }
    budget->spent++;
    budget->spent_in_hour[budget->hour % NAME_BUDGET_HOURS]++;
  }
  remember(budget, hash);
  return true;
}

void name_budget_renew(struct name_budget *budget, const char *name) {
  remember(budget, hash_bytes(name, strlen(name)));
}
