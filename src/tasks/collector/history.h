/* One thread's ring of changes, from which the daemon learns what task a sample fell in. */
#pragma once

#include "tasks/collector/store.h"

/* Positions are kept here too, so that a stray write to the region cannot steer ours. */
struct history {
  struct region_thread *shared; /* NULL for a thread past the cap */
  _Atomic uint64_t *page;
  uint32_t next, length, page_count;
  uint16_t pages[REGION_THREAD_PAGES];
};

/* Gives a new or used history to the calling thread. The caller holds the collector's lock. */
void history_claim(struct history *history, struct store *store);
void history_turn_page(struct history *history, struct store *store, uint64_t now_ns);

static inline void history_add(struct history *history, struct store *store, uint64_t now_ns,
                               uint8_t name) {
  if (RARELY(!history->shared))
    return;
  if (RARELY(history->next % REGION_PAGE_CHANGES == 0))
    history_turn_page(history, store, now_ns);
  atomic_store_explicit(&history->page[history->next++ % REGION_PAGE_CHANGES],
                        region_change(now_ns, name), memory_order_release);
  if (history->length < history->next)
    history->length = history->next;
  atomic_store_explicit(&history->shared->cursor, (uint64_t)history->length << 32 | history->next,
                        memory_order_release);
}
