/* Samples counted by labels, slice of time and stack, in a table that can be made as small as its
 * user needs. It shrinks by resampling: heavy rows stay as they are, and of the light ones a few
 * are drawn, in proportion to their weight, to stand for all. Totals by labels stay exact, and any
 * other sum is an unbiased estimate. */
#pragma once

#include "profile/profile.h"

struct tally {
  uint32_t labels, stack; /* ids of the table */
  uint32_t slice;
  uint32_t function; /* rows that share it are drawn from evenly, so their sum changes least */
  struct stack_counts counts;
};

/* What its keys mean is up to its user. */
struct tallies {
  struct intern labels, stacks;
  struct tally *rows;
  size_t count, capacity;
  bool resampled;
};

void tallies_init(struct tallies *tallies);
/* Leaves it empty and usable. */
void tallies_deinit(struct tallies *tallies);

/* Finds the row's ids from the two keys. Rows may repeat until the next tallies_thin. */
int tallies_add(struct tallies *tallies, struct intern_request labels, struct intern_request stack,
                struct tally row);
/* Merges equal rows, resamples down to about `max_rows` if there are still more, and forgets the
 * stacks that no row has. Each of the labels keeps a row at least. Totals by labels and slice stay
 * exact too, unless that alone would take half of the rows. */
int tallies_thin(struct tallies *tallies, size_t max_rows);
