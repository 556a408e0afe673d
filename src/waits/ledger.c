#include "waits/ledger.h"

#include <math.h>

void access_add(struct access *access, const struct member *member) {
  access->processes++;
  if (member->refusal)
    access->refusals++;
}

bool access_is_mostly_refused(struct access access) {
  return 2 * access.refusals > access.processes;
}

void ledger_deinit(struct ledger *ledger) {
  cgroup_list_deinit(&ledger->scopes);
  free(ledger->accounts);
  *ledger = (struct ledger){0};
}

static struct account *find_account(const struct ledger *ledger, const char *path) {
  for (size_t i = 0; i < ledger->scopes.count; i++)
    if (strcmp(ledger->scopes.items[i].path, path) == 0)
      return &ledger->accounts[i];
  return NULL;
}

int ledger_set_scopes(struct ledger *ledger, const struct cgroup_list *scopes) {
  struct ledger next = {.all = ledger->all,
                        .accounts = calloc(scopes->count + 1, sizeof *next.accounts)};
  if (!next.accounts || cgroup_list_copy(scopes, &next.scopes) < 0) {
    ledger_deinit(&next);
    return -ENOMEM;
  }
  for (size_t i = 0; i < scopes->count; i++) {
    const struct account *account = find_account(ledger, scopes->items[i].path);
    if (account)
      next.accounts[i] = *account;
  }
  ledger_deinit(ledger);
  *ledger = next;
  return 0;
}

static bool scope_holds(const struct ledger *ledger, size_t index, const char *cgroup) {
  return cgroup && cgroup_contains(ledger->scopes.items[index].path, cgroup);
}

static void begin_census(struct account *account, uint64_t elapsed_ns) {
  if (account->settled)
    account->counted_ns = account->queued_ns = account->slices = 0;
  account->settled = false;
  account->access = (struct access){0};
  account->counted_ns += elapsed_ns;
}

static void add_member(struct account *account, const struct member *member, uint64_t elapsed_ns) {
  access_add(&account->access, member);
  if (!elapsed_ns)
    return;
  account->queued_ns += member->activity.queued_ns;
  account->slices += member->activity.slices;
}

void ledger_add_census(struct ledger *ledger, const struct census *census) {
  begin_census(&ledger->all, census->elapsed_ns);
  for (size_t i = 0; i < ledger->scopes.count; i++)
    begin_census(&ledger->accounts[i], census->elapsed_ns);
  size_t position = 0;
  for (const struct member *member; (member = members_next(&census->members, &position));) {
    add_member(&ledger->all, member, census->elapsed_ns);
    for (size_t i = 0; i < ledger->scopes.count; i++)
      if (scope_holds(ledger, i, member->cgroup))
        add_member(&ledger->accounts[i], member, census->elapsed_ns);
  }
}

void ledger_add_time(struct ledger *ledger, uint64_t elapsed_ns) {
  ledger->all.looked_ns += (double)elapsed_ns;
  for (size_t i = 0; i < ledger->scopes.count; i++)
    ledger->accounts[i].looked_ns += (double)elapsed_ns;
}

static void add_wait(struct account *account, const struct look *look, double waited_ns) {
  account->waited_ns[look->reason] += waited_ns;
  if (look->mutex)
    account->mutex_ns += waited_ns;
}

void ledger_add_wait(struct ledger *ledger, const char *cgroup, const struct look *look,
                     double waited_ns) {
  add_wait(&ledger->all, look, waited_ns);
  for (size_t i = 0; i < ledger->scopes.count; i++)
    if (scope_holds(ledger, i, cgroup))
      add_wait(&ledger->accounts[i], look, waited_ns);
}

struct waiting_threads waiting_threads_unknown(void) {
  struct waiting_threads threads = {.mutex = NAN, .run_queue = NAN, .run_queue_mean_ns = NAN};
  for (enum wait_reason reason = 0; reason < WAIT_REASON_COUNT; reason++)
    threads.by_reason[reason] = NAN;
  return threads;
}

static struct waiting_threads means_of(const struct account *account) {
  struct waiting_threads threads = waiting_threads_unknown();
  if (account->counted_ns)
    threads.run_queue = (double)account->queued_ns / (double)account->counted_ns;
  if (account->slices)
    threads.run_queue_mean_ns = (double)account->queued_ns / (double)account->slices;
  if (account->looked_ns <= 0 || access_is_mostly_refused(account->access))
    return threads;
  for (enum wait_reason reason = 0; reason < WAIT_REASON_COUNT; reason++)
    threads.by_reason[reason] = account->waited_ns[reason] / account->looked_ns;
  threads.mutex = account->mutex_ns / account->looked_ns;
  return threads;
}

struct waiting_threads ledger_settle(struct ledger *ledger, struct scope scope) {
  struct account *account =
      scope.kind == SCOPE_ALL ? &ledger->all : find_account(ledger, scope.cgroup);
  if (!account)
    return waiting_threads_unknown();
  /* A cgroup in which we know no process may lie outside the target. */
  bool known = scope.kind == SCOPE_ALL || account->access.processes;
  struct waiting_threads threads = known ? means_of(account) : waiting_threads_unknown();
  account->settled = true;
  account->looked_ns = account->mutex_ns = 0;
  memset(account->waited_ns, 0, sizeof account->waited_ns);
  return threads;
}
