/* The samples of a report that were taken in the code of its binary, added up by address. */
#pragma once

#include "output/reports/formats.h"

struct bolt_samples {
  const struct profile_event *event;
  uint64_t *addresses;    /* ascending */
  struct amount *amounts; /* of each */
  size_t count;
  struct amount whole; /* of the selection, in any code */
};

/* Fails, and says why in the report's problem, unless it finds some. Warns of those that are lost.
 * Release it even after a failure. */
int bolt_samples_init(struct bolt_samples *samples, const struct report *report);
void bolt_samples_deinit(struct bolt_samples *samples);
