/* How MaxMemoryMiB is shared out. */
#pragma once

#include "config/options.h"

static inline size_t memory_for_stacks(const struct options *options) {
  return options->max_memory_mib * MIB / 2;
}

/* An interval's recording may use this twice: for its profile and for its histograms. */
static inline size_t memory_for_recording(const struct options *options) {
  return options->max_memory_mib * MIB / 8;
}

static inline size_t memory_for_snapshots(const struct options *options) {
  return options->max_memory_mib * MIB / 4;
}

/* On top of the others, which add up to the whole. Half is for the census of threads, and half for
 * wait stacks on their way to be unwound. */
static inline size_t memory_for_waits(const struct options *options) {
  return options->max_memory_mib * MIB / 8;
}
