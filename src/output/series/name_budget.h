/* MaxNewNamesPerDay. A store such as Graphite keeps a file for every name that it has ever seen,
 * so a name costs once, and is free for as long as it is remembered. Names are known here by the
 * identity that the ranking gives them, so a refused one is never spelt out. */
#pragma once

#include "base/intern.h"

/* One more than a day has, so that no 24 hours hold more than the cap. */
#define NAME_BUDGET_HOURS 25

struct name_budget {
  uint64_t per_day;
  bool follows_scopes; /* `per_day` is then for the most scopes that any of the hours had */
  uint64_t hour, spent_in_hour[NAME_BUDGET_HOURS], spent;
  size_t scopes_in_hour[NAME_BUDGET_HOURS];
  uint64_t next_warning_hour;
  struct intern recent, older; /* the names sent this week and last */
};

struct name_claim {
  double share; /* 0 to 1 */
  uint64_t samples;
  bool is_leaf; /* of a function's own time, rather than of a caller or a stack */
};

/* `per_day` may be NEW_NAMES_BY_SCOPES. */
void name_budget_init(struct name_budget *budget, uint64_t per_day);
void name_budget_deinit(struct name_budget *budget);
size_t name_budget_bytes(const struct name_budget *budget);

/* `now_ns` never goes back. `scopes` counts those that have lists of functions. */
void name_budget_advance(struct name_budget *budget, uint64_t now_ns, size_t scopes);
/* Whether `name` may go out; if so it is remembered. So that noise cannot shut out a function that
 * turns hot, the second half of a day's names takes ever stronger claims, and the last quarter is
 * kept for leaves. */
bool name_budget_admit(struct name_budget *budget, uint64_t name, struct name_claim claim);
/* For a name that was admitted earlier and is still going out. */
void name_budget_renew(struct name_budget *budget, uint64_t name);
