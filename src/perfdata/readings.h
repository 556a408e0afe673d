/* The counter values in samples of an event with perf's modifier :S. In a group only the leader
 * takes samples, and each carries every member's total so far. What a member has counted since its
 * last reading is charged to the sample's stack. */
#pragma once

#include "base/intern.h"
#include "samples/record.h"

struct readings {
  struct intern totals; /* by counter */
};

struct reading {
  uint64_t id; /* of the event on one CPU or thread */
  uint64_t increase;
};

void readings_init(struct readings *readings);
void readings_deinit(struct readings *readings);

/* Takes one of the sample's `value_count` values; `attr` is the sampling event's. Call it for each,
 * in time order. -ENOENT when the value does not say whose it is, and -ENOSPC past the cap. */
int readings_take(struct readings *readings, const struct perf_event_attr *attr,
                  const struct sample *sample, size_t index, struct reading *ret);
