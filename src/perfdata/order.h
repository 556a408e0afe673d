/* Puts a capture's records in time order. perf empties the CPUs' rings one after another and
 * marks the end of each round; a record is never older than the latest of two rounds before. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct held_record {
  uint64_t time_ns;
  uint64_t sequence;
  const uint8_t *bytes;
  uint32_t event;
  uint16_t size;
  bool copied; /* order_add copies `bytes`; otherwise they must last until delivery */
};

/* A negative errno ends the delivery and is handed back. */
typedef int order_sink(const struct held_record *record, void *context);

struct order {
  order_sink *sink;
  void *context;
  size_t bytes, max_bytes;
  struct held_record *records;
  size_t count, capacity;
  uint64_t sequence;
  uint64_t latest_ns, previous_round_ns;
  uint64_t forced_ns; /* how far records went out early, for want of room */
  uint64_t late;      /* records that were older than that when they came */
};

void order_init(struct order *order, size_t max_bytes, order_sink *sink, void *context);
void order_deinit(struct order *order);

/* Records of equal time keep their order. */
int order_add(struct order *order, struct held_record record);
int order_end_round(struct order *order);
int order_finish(struct order *order);
