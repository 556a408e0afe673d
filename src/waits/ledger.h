/* Sums what censuses and looks find, for the target and for each Cgroup scope. */
#pragma once

#include "waits/census.h"
#include "waits/look.h"
#include "waits/results.h"

/* How many of a scope's processes we may not trace, as of the last census. */
struct access {
  size_t processes, refusals;
};

void access_add(struct access *access, const struct member *member);
/* Too many to tell what the scope waits for. */
bool access_is_mostly_refused(struct access access);

struct account {
  struct access access;
  /* A census can take longer to come than an interval, so these stand until the next one. */
  uint64_t counted_ns, queued_ns, slices;
  bool settled;
  double looked_ns, waited_ns[WAIT_REASON_COUNT], mutex_ns;
};

/* All zero has scope all alone. */
struct ledger {
  struct account all;
  struct cgroup_list scopes;
  struct account *accounts; /* one for each of `scopes` */
};

void ledger_deinit(struct ledger *ledger);
/* Scopes that stay keep their sums. On failure nothing changes. */
int ledger_set_scopes(struct ledger *ledger, const struct cgroup_list *scopes);

void ledger_add_census(struct ledger *ledger, const struct census *census);
/* The time that one look stands for, whatever it found. */
void ledger_add_time(struct ledger *ledger, uint64_t elapsed_ns);
/* `cgroup` may be NULL. */
void ledger_add_wait(struct ledger *ledger, const char *cgroup, const struct look *look,
                     double waited_ns);

/* The means of one scope since it was last settled. */
struct waiting_threads ledger_settle(struct ledger *ledger, struct scope scope);

struct waiting_threads waiting_threads_unknown(void);
