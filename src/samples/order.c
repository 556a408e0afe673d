#include "samples/order.h"

#include "base/drops.h"

#define CACHE_LINE_BYTES 64
#define PAGE_BYTES 4096

/* Returns whether the ring has another record. */
static bool look_ahead(struct ordered_ring *entry) {
  struct ring *ring = entry->ring;
  struct perf_event_header header;
  if (ring->tail == entry->head)
    return false;
  if (!ring_peek(ring, entry->head, &header)) {
    drops_add(DROP_BAD_RECORDS, 1);
    ring_advance(ring, entry->head - ring->tail);
    return false;
  }
  entry->next_size = header.size;
  /* Another CPU wrote the ring, and a stack dump puts each of these on a page of its own. */
  for (size_t offset = 0; offset < 12 * CACHE_LINE_BYTES; offset += CACHE_LINE_BYTES)
    __builtin_prefetch(ring->data + ((ring->tail + header.size - 16 + offset) & (ring->size - 1)));
  for (size_t offset = PAGE_BYTES; offset < header.size; offset += PAGE_BYTES)
    __builtin_prefetch(ring->data + ((ring->tail + header.size + offset) & (ring->size - 1)));
  __builtin_prefetch(ring->data + ((ring->tail + 2 * header.size - 16) & (ring->size - 1)));
  __builtin_prefetch(ring->data + ((ring->tail + 2 * header.size) & (ring->size - 1)));
  entry->next_time_ns = ring_word(ring, record_time_offset(entry->attr, &header));
  return true;
}

static void swap(struct ordered_ring *a, struct ordered_ring *b) {
  struct ordered_ring former = *a;
  *a = *b;
  *b = former;
}

/* The rings that have records form a heap, with the oldest record on top. */
static void sift_down(struct ordered_ring *heap, size_t count, size_t at) {
  while (2 * at + 1 < count) {
    size_t child = 2 * at + 1;
    if (child + 1 < count && heap[child + 1].next_time_ns < heap[child].next_time_ns)
      child++;
    if (heap[at].next_time_ns <= heap[child].next_time_ns)
      return;
    swap(&heap[at], &heap[child]);
    at = child;
  }
}

static bool is_due(const struct ordered_ring *entry) {
  return entry->ring->tail < entry->due_head;
}

void order_drain(struct ordered_ring *rings, size_t count, uint64_t *scratch,
                 record_handler *handler, void *context) {
  /* CPUs go on writing while we look. Whatever led to a record that the first pass sees, such as
   * the mapping that a sample hit, was complete by then, so the second pass sees that too. */
  for (size_t i = 0; i < count; i++)
    rings[i].due_head = ring_head(rings[i].ring);
  size_t heap_count = 0;
  size_t due_count = 0;
  for (size_t i = 0; i < count; i++) {
    rings[i].head = ring_head(rings[i].ring);
    if (look_ahead(&rings[i])) {
      if (is_due(&rings[i]))
        due_count++;
      swap(&rings[i], &rings[heap_count]);
      heap_count++;
    }
  }
  for (size_t parents = heap_count / 2; parents > 0; parents--)
    sift_down(rings, heap_count, parents - 1);

  while (due_count) {
    struct ordered_ring *oldest = &rings[0];
    struct record record;
    const void *bytes = ring_record(oldest->ring, oldest->next_size, scratch);
    if (record_decode(oldest->attr, bytes, oldest->next_size, &record) == 0)
      handler(oldest->owner, &record, context);
    else
      drops_add(DROP_BAD_RECORDS, 1);
    bool was_due = is_due(oldest);
    ring_advance(oldest->ring, oldest->next_size);
    bool has_more = look_ahead(oldest);
    if (was_due && !is_due(oldest))
      due_count--;
    if (!has_more) {
      heap_count--;
      swap(oldest, &rings[heap_count]);
    }
    sift_down(rings, heap_count, 0);
  }
}
