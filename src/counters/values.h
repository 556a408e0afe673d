/* Turns the tally of a scope into the values that are sent for it. */
#pragma once

#include "counters/doubt.h"
#include "counters/sheet.h"

/* Leaves out what is in `doubt`. `tsc_hz` is 0 when unknown. */
void values_add(struct sheet *sheet, const struct scope *scope, struct tally *tally,
                struct doubt doubt, double tsc_hz);
