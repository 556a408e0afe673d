/* Finds the gaps and the overlaps among recordings that are merged in any order. */
#pragma once

#include "recording/recording.h"

/* All zero is empty. */
struct coverage {
  struct covered_span *spans;
  size_t count, capacity;
};

void coverage_deinit(struct coverage *coverage);
int coverage_add(struct coverage *coverage, const struct recording *part);
/* Adds to the `gap_ns` and `overlap_ns` of the recording that the parts were merged into. */
void coverage_apply(struct coverage *coverage, struct recording *merged);
