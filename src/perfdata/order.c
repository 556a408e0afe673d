#include "perfdata/order.h"

#include "base/array.h"
#include "base/util.h"

#include <errno.h>
#include <string.h>

#define PREFETCH_SIZE (2 * KIB)
#define CACHE_LINE_SIZE 64

void order_init(struct order *order, size_t max_bytes, order_sink *sink, void *context) {
  *order = (struct order){.sink = sink, .context = context, .max_bytes = max_bytes};
}

static void free_copy(const struct held_record *record) {
  if (record->copied)
    free((void *)record->bytes);
}

void order_deinit(struct order *order) {
  for (size_t i = 0; i < order->count; i++)
    free_copy(&order->records[i]);
  free(order->records);
}

static size_t cost_of(const struct held_record *record) {
  /* Twice: the array has spare room, and sorting takes a copy. */
  return 2 * sizeof *record + (record->copied ? record->size : 0);
}

static int compare_records(const void *left, const void *right) {
  const struct held_record *a = left, *b = right;
  if (a->time_ns != b->time_ns)
    return a->time_ns < b->time_ns ? -1 : 1;
  return a->sequence < b->sequence ? -1 : 1;
}

/* A sample's registers and innermost frames come first, and the size of its stack dump last. */
static void prefetch(const struct held_record *record) {
  for (size_t at = 0; at < SMALLER(record->size, PREFETCH_SIZE); at += CACHE_LINE_SIZE)
    __builtin_prefetch(record->bytes + at);
  __builtin_prefetch(record->bytes + record->size - 1);
}

/* Delivers the oldest records while they are no later than `limit_ns` and more than `keep_bytes`
 * are held. */
static int release(struct order *order, uint64_t limit_ns, size_t keep_bytes) {
  if (!order->count)
    return 0;
  qsort(order->records, order->count, sizeof *order->records, compare_records);
  size_t done = 0;
  int error = 0;
  while (error >= 0 && order->bytes > keep_bytes && order->records[done].time_ns <= limit_ns) {
    struct held_record *record = &order->records[done++];
    if (done < order->count)
      prefetch(record + 1);
    error = order->sink(record, order->context);
    if (keep_bytes)
      order->forced_ns = LARGER(order->forced_ns, record->time_ns);
    order->bytes -= cost_of(record);
    free_copy(record);
  }
  order->count -= done;
  memmove(order->records, order->records + done, order->count * sizeof *order->records);
  return error;
}

int order_add(struct order *order, struct held_record record) {
  if (array_reserve(&order->records, &order->capacity, order->count + 1, sizeof record) < 0)
    return -ENOMEM;
  if (record.copied) {
    void *copy = malloc(record.size);
    if (!copy)
      return -ENOMEM;
    record.bytes = memcpy(copy, record.bytes, record.size);
  }
  record.sequence = order->sequence++;
  order->records[order->count++] = record;
  order->bytes += cost_of(&record);
  order->latest_ns = LARGER(order->latest_ns, record.time_ns);
  order->late += record.time_ns < order->forced_ns;
  if (order->bytes <= order->max_bytes)
    return 0;
  return release(order, UINT64_MAX, order->max_bytes / 4 * 3);
}

int order_end_round(struct order *order) {
  uint64_t limit_ns = order->previous_round_ns;
  order->previous_round_ns = order->latest_ns;
  return release(order, limit_ns, 0);
}

int order_finish(struct order *order) {
  return release(order, UINT64_MAX, 0);
}
