/* Reads many rings as one stream in time order, without copying. */
#pragma once

#include "kernel/ring.h"
#include "samples/record.h"

struct ordered_ring {
  struct ring *ring;
  const struct perf_event_attr *attr; /* with PERF_SAMPLE_TIME and sample_id_all */
  void *owner;
  /* For order_drain's own use. */
  uint64_t due_head, head, next_time_ns;
  size_t next_size;
};

typedef void record_handler(void *owner, const struct record *record, void *context);

/* Hands on every record that the rings held when it was called, and later ones that are older
 * than those. `rings` is left in another order; `scratch` has RECORD_BYTES_MAX bytes. */
void order_drain(struct ordered_ring *rings, size_t count, uint64_t *scratch,
                 record_handler *handler, void *context);
