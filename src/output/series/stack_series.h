/* The functions and stacks of one event in one scope. */
#pragma once

#include "output/series/top_list.h"
#include "recording/recording.h"

enum stack_list { STACK_LIST_SELF, STACK_LIST_TOTAL, STACK_LIST_STACKS, STACK_LIST_COUNT };

/* All zero is empty. */
struct stack_series {
  struct top_list lists[STACK_LIST_COUNT];
};

/* What the stack series of one interval have in common. */
struct stack_round {
  struct ranking_index index; /* its profile is NULL when there is none to rank */
  struct name_budget *budget;
  size_t top;
  double seconds; /* the length of the interval; NAN when unknown */
};

int stack_round_init(struct stack_round *round, const struct recording *recording,
                     struct name_budget *budget, size_t top);
void stack_round_deinit(struct stack_round *round);

void stack_series_deinit(struct stack_series *series);
size_t stack_series_bytes(const struct stack_series *series);

/* Sends at most `room` values, with shorter lists if need be, and returns whether there was room
 * for everything. A NULL `filter` sends the last zeros alone. */
bool stack_series_send(struct stack_series *series, const struct stack_round *round,
                       const struct ranking_filter *filter, const char *plugin_instance,
                       size_t room, struct sender *sender);
