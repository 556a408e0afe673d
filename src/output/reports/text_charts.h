/* The text report's timeline and charts of code. */
#pragma once

#include "output/reports/formats.h"

/* Those of every event that is shown, the chosen one first. */
int text_print_events(const struct report *report);
