#include "output/series/top_list.h"

#include "base/array.h"
#include "base/drops.h"
#include "base/table.h"
#include "base/util.h"

#include <errno.h>
#include <string.h>

/* How many times the lightest member's weight it takes to replace it. */
#define DISPLACING_RATIO 1.5

/* The heaviest candidates that are not members, heaviest first. */
struct outsiders {
  const struct candidate **items;
  size_t count, capacity;
};

void top_list_deinit(struct top_list *list) {
  free(list->members);
  *list = (struct top_list){0};
}

static void outsiders_offer(struct outsiders *outsiders, const struct candidate *candidate) {
  size_t at = outsiders->count;
  while (at && outsiders->items[at - 1]->amount.weight < candidate->amount.weight)
    at--;
  if (at == outsiders->capacity)
    return;
  outsiders->count = SMALLER(outsiders->count + 1, outsiders->capacity);
  memmove(&outsiders->items[at + 1], &outsiders->items[at],
          (outsiders->count - 1 - at) * sizeof *outsiders->items);
  outsiders->items[at] = candidate;
}

/* From here on, a member without weight is one that is leaving. */
static int weigh(struct top_list *list, const struct contest *contest,
                 struct outsiders *outsiders) {
  __attribute__((cleanup(table_deinit))) struct table members = {0};
  for (size_t i = 0; i < list->count; i++) {
    list->members[i].weight = 0;
    if (contest->count && table_put(&members, list->members[i].identity, &list->members[i]) < 0)
      return -ENOMEM;
  }
  for (size_t i = 0; i < contest->count; i++) {
    const struct candidate *candidate = &contest->candidates[i];
    if (!candidate->amount.weight)
      continue;
    struct top_member *member = table_get(&members, candidate->identity);
    if (member)
      member->weight = candidate->amount.weight;
    else
      outsiders_offer(outsiders, candidate);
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

/* The list is in order of weight and has capacity for every outsider. */
static void seat_outsiders(struct top_list *list, const struct contest *contest,
                           const struct outsiders *outsiders, struct name_budget *budget) {
  size_t staying = 0, newcomers = 0;
  while (staying < list->count && list->members[staying].weight)
    staying++;
  for (size_t i = 0; i < outsiders->count; i++) {
    const struct candidate *outsider = outsiders->items[i];
    bool displaces = staying + newcomers >= SMALLER(contest->places, contest->room);
    if (displaces &&
        (!staying || (double)outsider->amount.weight <=
                         DISPLACING_RATIO * (double)list->members[staying - 1].weight)) {
      if (staying + newcomers < contest->places)
        drops_add(DROP_SERIES,
                  SMALLER(contest->places - staying - newcomers, outsiders->count - i));
      return;
    }
    struct top_member member = {.identity = outsider->identity, .weight = outsider->amount.weight};
    contest->name(contest->context, (size_t)(outsider - contest->candidates), member.name);
    struct name_claim claim = {(double)member.weight / (double)contest->whole_weight,
                               outsider->amount.samples, contest->of_leaves};
    if (name_taken(list, member.name) || !name_budget_admit(budget, member.name, claim))
      continue;
    if (displaces)
      list->members[--staying].weight = 0;
    newcomers++;
    /* Where the last zeros fill the room, the place is kept free for the next interval. */
    if (list->count < contest->room)
      list->members[list->count++] = member;
    else
      drops_add(DROP_SERIES, 1);
  }
}

uint64_t top_list_send(struct top_list *list, const struct contest *contest,
                       struct name_budget *budget, struct sender *sender, struct family family) {
  struct outsiders outsiders = {.capacity = SMALLER(contest->places, contest->count)};
  CLEANUP_FREE void *storage = outsiders.items =
      calloc(outsiders.capacity + 1, sizeof *outsiders.items);
  if (!storage || weigh(list, contest, &outsiders) < 0 ||
      array_reserve(&list->members, &list->capacity, list->count + outsiders.count + 1,
                    sizeof *list->members) < 0) {
    drops_add(DROP_SERIES, list->count);
    return 0;
  }
  qsort(list->members, list->count, sizeof *list->members, heavier_first);
  if (list->count > contest->room) {
    drops_add(DROP_SERIES, list->count - contest->room);
    list->count = contest->room;
  }
  seat_outsiders(list, contest, &outsiders, budget);

  uint64_t listed = 0;
  size_t kept = 0;
  for (size_t i = 0; i < list->count; i++) {
    const struct top_member *member = &list->members[i];
    send_gauge(sender, family, member->name,
               member->weight ? 100 * ((double)member->weight / (double)contest->whole_weight) : 0);
    if (!member->weight)
      continue;
    name_budget_renew(budget, member->name);
    listed += member->weight;
    list->members[kept++] = *member;
  }
  list->count = kept;
  return listed;
}
