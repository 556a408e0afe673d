/* This process's region, and the handing out of its parts. Callers hold the collector's lock,
 * except where a function says otherwise. */
#pragma once

#include "tasks/collector/support.h"
#include "tasks/region.h"

/* For each name, side of the slow limit and row, the index of a block plus one. */
struct block_table {
  uint16_t at[REGION_NAMES][2][REGION_ROWS];
};

struct store {
  struct region *region; /* its address never changes */
  struct private_fd memory;
  _Atomic uint32_t name_count;
  uint32_t block_count, thread_count, page_count;
  _Atomic uint8_t names_by_hash[2 * REGION_NAMES];
  struct block_table shared_blocks;
};

struct store *store_create(uint64_t slow_ns);
/* Makes sure that a daemon can map `memory`. If the program has closed it or a daemon has sealed
 * it, moves the region to a new one under the feet of the other threads, which lose no task. */
bool store_share(struct store *store);

/* Takes the lock itself, and only for a new name. REGION_OTHER_TASK past the cap. */
uint8_t store_name(struct store *store, const char *text);
/* A value for a block_table, or 0 when there is no room. */
uint16_t store_block(struct store *store, uint8_t name, bool slow, unsigned row);
/* These two give an index, or -1 when there is no room. A thread comes with its first page. */
int store_thread(struct store *store, uint16_t *ret_page);
int store_page(struct store *store);

/* Needs no lock. */
static inline void store_miss_task(struct store *store) {
  atomic_fetch_add_explicit(&store->region->header.missed_tasks, 1, memory_order_relaxed);
}
