#include "output/series/name_budget.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/log.h"
#include "base/util.h"
#include "config/options.h"

#include <errno.h>
#include <inttypes.h>

#define NS_PER_HOUR (3600 * NS_PER_S)
#define HOURS_PER_DAY 24
#define HOURS_PER_WEEK 168
#define NAMES_PER_SCOPE 200
#define GENERATION_MAX_BYTES MIB
#define SHARE_FOR_LAST_NAME 0.10
#define SAMPLES_FOR_RESERVE 5

void name_budget_init(struct name_budget *budget, uint64_t per_day) {
  *budget =
      (struct name_budget){.per_day = per_day, .follows_scopes = per_day == NEW_NAMES_BY_SCOPES};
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

/* A scope that has gone counts for as long as the names that it took do. */
static void follow_scopes(struct name_budget *budget, size_t scopes) {
  size_t *this_hour = &budget->scopes_in_hour[budget->hour % NAME_BUDGET_HOURS];
  *this_hour = LARGER(*this_hour, scopes);
  size_t most = 0;
  for (size_t i = 0; i < NAME_BUDGET_HOURS; i++)
    most = LARGER(most, budget->scopes_in_hour[i]);
  budget->per_day = NAMES_PER_SCOPE * most;
}

void name_budget_advance(struct name_budget *budget, uint64_t now_ns, size_t scopes) {
  while (budget->hour < now_ns / NS_PER_HOUR) {
    budget->hour++;
    size_t expired = budget->hour % NAME_BUDGET_HOURS;
    budget->spent -= budget->spent_in_hour[expired];
    budget->spent_in_hour[expired] = 0;
    budget->scopes_in_hour[expired] = 0;
    if (budget->hour % HOURS_PER_WEEK == 0)
      forget_older(budget);
  }
  if (budget->follows_scopes)
    follow_scopes(budget, scopes);
}

/* A name that cannot be remembered is only paid for again. */
static void remember(struct name_budget *budget, uint64_t name) {
  uint32_t id;
  if (intern_add(&budget->recent, &name, sizeof name, &id) == -ENOSPC) {
    forget_older(budget);
    intern_add(&budget->recent, &name, sizeof name, &id);
  }
}

static bool can_afford(const struct name_budget *budget, struct name_claim claim) {
  if (budget->spent >= budget->per_day - (claim.is_leaf ? 0 : budget->per_day / 4))
    return false;
  double reserve_spent = 2 * (double)budget->spent / (double)budget->per_day - 1;
  return reserve_spent < 0 || (claim.samples >= SAMPLES_FOR_RESERVE &&
                               claim.share >= reserve_spent * SHARE_FOR_LAST_NAME);
}

/* With a budget of 0, refusing names is what was asked for. */
static void warn_once_a_day(struct name_budget *budget) {
  if (!budget->per_day || budget->hour < budget->next_warning_hour)
    return;
  budget->next_warning_hour = budget->hour + HOURS_PER_DAY;
  log_message(LOG_LEVEL_WARNING,
              "new series names are running out (%" PRIu64 " of a day's %" PRIu64 " are used), so "
              "some functions and stacks stay in \"other\" and count in dropped_names; raise "
              "MaxNewNamesPerDay, or find them in the snapshots",
              budget->spent, budget->per_day);
}

bool name_budget_admit(struct name_budget *budget, uint64_t name, struct name_claim claim) {
  uint32_t id;
  if (!intern_find(&budget->recent, &name, sizeof name, &id) &&
      !intern_find(&budget->older, &name, sizeof name, &id)) {
    if (!can_afford(budget, claim)) {
      drops_add(DROP_NEW_NAMES, 1);
      warn_once_a_day(budget);
      return false;
    }
    budget->spent++;
    budget->spent_in_hour[budget->hour % NAME_BUDGET_HOURS]++;
  }
  remember(budget, name);
  return true;
}

void name_budget_renew(struct name_budget *budget, uint64_t name) {
  remember(budget, name);
}
