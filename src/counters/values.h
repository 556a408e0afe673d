/* Turns the tally of a scope into the values that are sent for it. */
#pragma once

#include "counters/sheet.h"
#include "counters/tally.h"

/* What was withheld as implausible. */
struct doubt {
  bool counts, topdown;
  struct problem why;
};

/* `tsc_hz` is 0 when unknown. */
struct doubt values_add(struct sheet *sheet, const struct scope *scope, struct tally *tally,
                        double tsc_hz);
