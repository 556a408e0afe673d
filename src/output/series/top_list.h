/* A sticky top-N. A member keeps its place while it has samples, unless a non-member clearly
 * outweighs it, and leaves with a last 0. */
#pragma once

#include "output/series/name_budget.h"
#include "output/series/names.h"
#include "output/series/sender.h"

struct candidate {
  uint64_t identity; /* the same in every interval; a well-mixed hash */
  struct amount amount;
  bool may_not_join; /* though as a member it stays, so that its series does not flap */
};

/* What one interval offers to a list. */
struct candidate_set {
  const struct candidate *candidates;
  size_t count;
  uint64_t whole_weight;
  bool of_leaves;
  /* Asked only about those that are about to get a place. */
  void (*name)(const void *context, size_t index, char ret[SERIES_NAME_SIZE]);
  const void *context;
  size_t places; /* N */
  size_t room;   /* the most values to send, last zeros included */
};

struct top_member {
  uint64_t identity, weight;
  char name[SERIES_NAME_SIZE];
};

/* All zero is empty. */
struct top_list {
  struct top_member *members;
  size_t count, capacity;
};

void top_list_deinit(struct top_list *list);

/* Sends the members' percentages, and returns the weight that they make up together. */
uint64_t top_list_send(struct top_list *list, const struct candidate_set *offer,
                       struct name_budget *budget, struct sender *sender, struct family family);
