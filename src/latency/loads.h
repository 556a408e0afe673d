/* What a load-latency sample says: how long the load took and where its data came from. */
#pragma once

#include "samples/record.h"

struct load {
  const char *source;    /* a SOURCE of docs/values.md */
  uint64_t cycles;       /* the whole load, waits in the pipeline included */
  uint64_t cache_cycles; /* the access alone; 0 when the CPU does not give it */
  bool missed_stlb;      /* so it walked the page table */
  bool locked;           /* part of an atomic instruction */
};

/* False for a store, and for a sample that has no latency. */
bool load_decode(const struct sample *sample, struct load *ret);

/* These have buckets and every scope, and are reported even before their first sample. */
extern const char *const main_load_sources[3];
bool load_source_is_main(const char *source);
