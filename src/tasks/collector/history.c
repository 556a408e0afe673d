#include "tasks/collector/history.h"

#include <sys/syscall.h>
#include <unistd.h>

/* A ring grows until it spans this long, several times what a sample waits to be joined. */
#define SPAN_NS ((int64_t)NS_PER_S)

void history_claim(struct history *history, struct store *store) {
  struct region *region = store->region;
  if (!history->shared) {
    int index = store_thread(store, &history->pages[0]);
    if (index < 0)
      return;
    history->shared = &region->threads[index];
    history->page_count = 1;
  }
  history->shared->since_ns = collector_now_ns();
  region->tids[history->shared - region->threads] = (uint32_t)syscall(SYS_gettid);
}

static bool grow(struct history *history, struct store *store, uint64_t now_ns) {
  uint64_t oldest = store->region->pages[history->pages[0]][0];
  if (history->page_count == REGION_THREAD_PAGES || region_change_age_ns(oldest, now_ns) > SPAN_NS)
    return false;
  collector_lock();
  int page = store_page(store);
  if (page >= 0) {
    history->pages[history->page_count] = (uint16_t)page;
    history->shared->pages[history->page_count++] = (uint16_t)page;
  }
  collector_unlock();
  return page >= 0;
}

/* At the ring's end its changes lie in time order, so that is where it can grow. */
void history_turn_page(struct history *history, struct store *store, uint64_t now_ns) {
  if (history->next == history->page_count * REGION_PAGE_CHANGES && !grow(history, store, now_ns))
    history->next = 0;
  history->page = store->region->pages[history->pages[history->next / REGION_PAGE_CHANGES]];
}
