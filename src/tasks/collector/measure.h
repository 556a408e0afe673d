/* What every kind of task needs on the way to the region: a name, a duration and a cell. The
 * common case is inline, takes no lock and writes only to the thread's own cache lines. */
#pragma once

#include "tasks/collector/process.h"

enum subject_kind {
  SUBJECT_STRING,   /* a struct itt_string, ours or the program's */
  SUBJECT_FUNCTION, /* the address of code */
};

uint8_t measure_new_name(struct thread *thread, size_t slot, const struct itt_domain *domain,
                         enum subject_kind kind, const void *subject);
uint64_t measure_given_duration_ns(const struct moment *began, const struct moment *ended);
bool measure_add_block(struct thread *thread, uint8_t name, bool slow, unsigned row);
void measure_raise_max(struct region_block *block, uint64_t duration_ns, uint64_t now_ns);
void measure_check_link(struct store *store);

static inline struct moment measure_now(const struct itt_clock *clock, uint64_t ticks) {
  return (struct moment){collector_now_ns(), ticks, clock};
}

/* A library that loads us may bring handles at the addresses of ones that another has freed. */
static inline bool measure_is_cached(const struct cached_name *cached,
                                     const struct itt_domain *domain, const void *subject) {
  return cached->subject == subject && cached->domain == domain &&
         cached->load_count == atomic_load_explicit(&process_load_count, memory_order_relaxed);
}

static inline uint8_t measure_name(struct thread *thread, const struct itt_domain *domain,
                                   enum subject_kind kind, const void *subject) {
  uint64_t key = (uintptr_t)domain * 31 + (uintptr_t)subject;
  size_t slot = key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - NAME_CACHE_BITS);
  if (RARELY(!measure_is_cached(&thread->names[slot], domain, subject)))
    return measure_new_name(thread, slot, domain, kind, subject);
  return thread->names[slot].name;
}

static inline uint64_t measure_duration_ns(const struct moment *began, const struct moment *ended) {
  if (RARELY(ended->ticks != ITT_TIMESTAMP_NONE))
    return measure_given_duration_ns(began, ended);
  return ended->ns - began->ns;
}

static inline bool measure_add_to_cell(struct thread *thread, uint8_t name, uint64_t duration_ns,
                                       uint64_t now_ns) {
  struct region *region = thread->store->region;
  struct region_place place = region_place_of(duration_ns);
  bool slow = duration_ns > atomic_load_explicit(&region->header.slow_ns, memory_order_relaxed);
  const uint16_t *index = &thread->blocks.at[name][slow][place.row];
  if (RARELY(!*index) && !measure_add_block(thread, name, slow, place.row))
    return false;
  struct region_block *block = &region->blocks[*index - 1];
  _Atomic uint64_t *cell = &block->cells[place.cell];
  bool nearly_full = atomic_load_explicit(cell, memory_order_relaxed) >> 63;
  if (RARELY(nearly_full))
    return false;
  *cell += place.addend;
  if (RARELY(duration_ns > block->max_ns))
    measure_raise_max(block, duration_ns, now_ns);
  return true;
}

static inline void measure_count(struct thread *thread, uint8_t name, uint64_t duration_ns,
                                 uint64_t now_ns) {
  struct store *store = thread->store;
  if (RARELY(duration_ns > REGION_LONGEST_NS ||
             !measure_add_to_cell(thread, name, duration_ns ? duration_ns : 1, now_ns)))
    store_miss_task(store);
  if (RARELY(now_ns >=
             atomic_load_explicit(&store->region->header.next_check_ns, memory_order_relaxed)))
    measure_check_link(store);
}
