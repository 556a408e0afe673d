/* Has the symbolizer name the locations of counted stacks: those that are new, and those whose code
 * may have changed. Each dso has a job of its own, so one that hangs delays no other's names.
 *
 * A JIT's location that went into a profile without a name has a ticket (profile/late_names.h). It
 * is asked about again in each interval, sampled or not, and a last time when its process ends. */
#pragma once

#include "stacks/captured.h"

struct naming {
  struct locations *locations;
  size_t running_jobs;
  uint64_t generation; /* of the locations, when `opened_count` was set */
  size_t opened_count; /* of their dsos that naming_open_lists has seen */
};

void naming_init(struct naming *naming, struct locations *locations);

/* For the locations of all dsos, or with `only_unmapped` of those that are about to be closed. */
void naming_request(struct naming *naming, const struct captured_stacks *counts,
                    bool only_unmapped);
/* Opens the kernel's symbols and perf maps as soon as they have a location: the first are slow to
 * read, and the second may be gone by the end of the interval. */
void naming_open_lists(struct naming *naming);

/* Names a location after its file, until the symbolizer gives it a better name. */
void naming_fall_back(struct locations *locations, uint32_t id);
