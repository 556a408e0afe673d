#include "output/series/top_list.h"

#include "base/array.h"
#include "base/drops.h"
#include "base/table.h"
#include "base/util.h"

#include <errno.h>
#include <string.h>

/* How many times the lightest member's weight it takes to replace it. */
#define DISPLACING_RATIO 1.5
#define FILTER_SIZE 512

/* The heaviest candidates that are not members, heaviest first. */
struct nonmembers {
  const struct candidate **items;
  size_t count, capacity;
};

void top_list_deinit(struct top_list *list) {
  free(list->members);
  *list = (struct top_list){0};
}

static void nonmembers_consider(struct nonmembers *nonmembers, const struct candidate *candidate) {
  size_t at = nonmembers->count;
  while (at && nonmembers->items[at - 1]->amount.weight < candidate->amount.weight)
    at--;
  if (at == nonmembers->capacity)
    return;
  nonmembers->count = SMALLER(nonmembers->count + 1, nonmembers->capacity);
  memmove(&nonmembers->items[at + 1], &nonmembers->items[at],
          (nonmembers->count - 1 - at) * sizeof *nonmembers->items);
  nonmembers->items[at] = candidate;
}

/* From here on, a member without weight is one that is leaving. */
static int weigh(struct top_list *list, const struct candidate_set *offer,
                 struct nonmembers *nonmembers) {
  __attribute__((cleanup(table_deinit))) struct table members = {0};
  /* A filter on the low bits of the identity spares most candidates the table. */
  bool maybe_member[FILTER_SIZE] = {0};
  for (size_t i = 0; i < list->count; i++) {
    list->members[i].weight = 0;
    maybe_member[list->members[i].identity % FILTER_SIZE] = true;
    if (offer->count && table_put(&members, list->members[i].identity, &list->members[i]) < 0)
      return -ENOMEM;
  }
  for (size_t i = 0; i < offer->count; i++) {
    const struct candidate *candidate = &offer->candidates[i];
    if (!candidate->amount.weight)
      continue;
    struct top_member *member = NULL;
    if (maybe_member[candidate->identity % FILTER_SIZE])
      member = table_get(&members, candidate->identity);
    if (member)
      member->weight = candidate->amount.weight;
    else if (!candidate->may_not_join)
      nonmembers_consider(nonmembers, candidate);
  }
  return 0;
}

static int heavier_first(const void *left, const void *right) {
  const struct top_member *a = left, *b = right;
  return (a->weight < b->weight) - (a->weight > b->weight);
}

/* Two names can be alike only through a HASH8 collision, which a process could arrange. */
static bool name_taken(const struct top_list *list, const char *name) {
  for (size_t i = 0; i < list->count; i++)
    if (strcmp(list->members[i].name, name) == 0)
      return true;
  return false;
}

/* The list is in order of weight and has capacity for every non-member. */
static void admit_nonmembers(struct top_list *list, const struct candidate_set *offer,
                             const struct nonmembers *nonmembers, struct name_budget *budget) {
  size_t staying = 0, newcomers = 0;
  while (staying < list->count && list->members[staying].weight)
    staying++;
  for (size_t i = 0; i < nonmembers->count; i++) {
    const struct candidate *nonmember = nonmembers->items[i];
    bool displaces = staying + newcomers >= SMALLER(offer->places, offer->room);
    if (displaces &&
        (!staying || (double)nonmember->amount.weight <=
                         DISPLACING_RATIO * (double)list->members[staying - 1].weight)) {
      if (staying + newcomers < offer->places)
        drops_add(DROP_SERIES, SMALLER(offer->places - staying - newcomers, nonmembers->count - i));
      return;
    }
    struct top_member member = {.identity = nonmember->identity,
                                .weight = nonmember->amount.weight};
    struct name_claim claim = {(double)member.weight / (double)offer->whole_weight,
                               nonmember->amount.samples, offer->of_leaves};
    if (!name_budget_admit(budget, member.identity, claim))
      continue;
    offer->name(offer->context, (size_t)(nonmember - offer->candidates), member.name);
    if (name_taken(list, member.name))
      continue;
    if (displaces)
      list->members[--staying].weight = 0;
    newcomers++;
    /* Where the last zeros fill the room, the place is kept free for the next interval. */
    if (list->count < offer->room)
      list->members[list->count++] = member;
    else
      drops_add(DROP_SERIES, 1);
  }
}

uint64_t top_list_send(struct top_list *list, const struct candidate_set *offer,
                       struct name_budget *budget, struct sender *sender, struct family family) {
  struct nonmembers nonmembers = {.capacity = SMALLER(offer->places, offer->count)};
  CLEANUP_FREE void *storage = calloc(nonmembers.capacity + 1, sizeof *nonmembers.items);
  nonmembers.items = storage;
  if (!storage || weigh(list, offer, &nonmembers) < 0 ||
      array_reserve(&list->members, &list->capacity, list->count + nonmembers.count + 1,
                    sizeof *list->members) < 0) {
    drops_add(DROP_SERIES, list->count);
    return 0;
  }
  qsort(list->members, list->count, sizeof *list->members, heavier_first);
  if (list->count > offer->room) {
    drops_add(DROP_SERIES, list->count - offer->room);
    list->count = offer->room;
  }
  admit_nonmembers(list, offer, &nonmembers, budget);

  uint64_t listed = 0;
  size_t kept = 0;
  for (size_t i = 0; i < list->count; i++) {
    const struct top_member *member = &list->members[i];
    send_gauge(sender, family, member->name,
               member->weight ? 100 * ((double)member->weight / (double)offer->whole_weight) : 0);
    if (!member->weight)
      continue;
    name_budget_renew(budget, member->identity);
    listed += member->weight;
    list->members[kept++] = *member;
  }
  list->count = kept;
  return listed;
}
