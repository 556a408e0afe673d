#include "samples/order.h"

#include "base/drops.h"

#define CACHE_LINE_BYTES 64

/* Returns whether the ring has another record. */
static bool look_ahead(struct ordered_ring *source) {
  struct ring *ring = source->ring;
  struct perf_event_header header;
  if (ring->tail == source->head)
    return false;
  if (!ring_peek(ring, source->head, &header)) {
    drops_add(DROP_BAD_RECORDS, 1);
    ring_advance(ring, source->head - ring->tail);
    return false;
  }
  source->next_size = header.size;
  /* Another CPU wrote the ring, and a stack dump puts each of these on a page of its own. */
  for (size_t offset = 0; offset < 6 * CACHE_LINE_BYTES; offset += CACHE_LINE_BYTES)
    __builtin_prefetch(ring->data + ((ring->tail + header.size - 16 + offset) & (ring->size - 1)));
  __builtin_prefetch(ring->data + ((ring->tail + 2 * header.size) & (ring->size - 1)));
  source->next_time_ns = ring_word(ring, record_time_offset(source->attr, &header));
  return true;
}

static void swap(struct ordered_ring *a, struct ordered_ring *b) {
  struct ordered_ring former = *a;
  *a = *b;
  *b = former;
}

/* The rings that have records form a heap, with the oldest record on top. */
static void sift_down(struct ordered_ring *heap, size_t count, size_t at) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && heap[child + 1].next_time_ns < heap[child].next_time_ns;
    if (heap[at].next_time_ns <= heap[child].next_time_ns)
      return;
    swap(&heap[at], &heap[child]);
  }
}

static bool is_due(const struct ordered_ring *source) {
  return source->ring->tail < source->due_head;
}

void order_drain(struct ordered_ring *rings, size_t count, uint64_t *scratch,
                 record_handler *handler, void *context) {
  /* CPUs go on writing while we look. Whatever led to a record that the first pass sees, such as
   * the mapping that a sample hit, was complete by then, so the second pass sees that too. */
  for (size_t i = 0; i < count; i++)
    rings[i].due_head = ring_head(rings[i].ring);
  size_t heap_count = 0, due_count = 0;
  for (size_t i = 0; i < count; i++) {
    rings[i].head = ring_head(rings[i].ring);
    if (look_ahead(&rings[i])) {
      due_count += is_due(&rings[i]);
      swap(&rings[i], &rings[heap_count++]);
    }
  }
  for (size_t i = heap_count / 2; i-- > 0;)
    sift_down(rings, heap_count, i);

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
    due_count -= was_due && !is_due(oldest);
    if (!has_more)
      swap(oldest, &rings[--heap_count]);
    sift_down(rings, heap_count, 0);
  }
}
