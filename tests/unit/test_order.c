#include "unit.h"

#include "base/drops.h"
#include "samples/order.h"

#include <errno.h>
#include <string.h>

#define RINGS 5
#define RING_BYTES 1024
#define CHAIN_MAX 20

static const struct perf_event_attr attr = {.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                           PERF_SAMPLE_CPU | PERF_SAMPLE_CALLCHAIN,
                                            .sample_id_all = 1};

static struct fake_ring {
  struct perf_event_mmap_page control;
  uint64_t words[RING_BYTES / 8];
  struct ring ring;
} fakes[RINGS];

static uint64_t scratch[RECORD_BYTES_MAX / 8], last_time_ns;

static void start_rings(uint64_t position) {
  last_time_ns = 0;
  for (size_t i = 0; i < RINGS; i++) {
    fakes[i].control.data_head = fakes[i].control.data_tail = position;
    fakes[i].ring =
        (struct ring){&fakes[i].control, (uint8_t *)fakes[i].words, RING_BYTES, position};
  }
}

static uint64_t header(uint32_t type, size_t words) {
  return (uint64_t)(words * 8) << 48 | type;
}

/* Writes as the kernel does: nothing when there is no room. */
static bool write_words(struct fake_ring *fake, const uint64_t *words, size_t count) {
  if (fake->control.data_head + count * 8 - fake->control.data_tail > RING_BYTES)
    return false;
  for (size_t i = 0; i < count; i++)
    fake->words[(fake->control.data_head / 8 + i) % (RING_BYTES / 8)] = words[i];
  fake->control.data_head += count * 8;
  return true;
}

/* Every third record is a fork, whose time sits at its end. */
static bool write_record(struct fake_ring *fake, uint64_t time_ns) {
  if (time_ns % 3 == 0)
    return write_words(fake,
                       (uint64_t[]){header(PERF_RECORD_FORK, 7), time_ns, 0, 0, 0, time_ns, 0}, 7);
  size_t length = time_ns % CHAIN_MAX;
  uint64_t words[5 + CHAIN_MAX] = {header(PERF_RECORD_SAMPLE, 5 + length), 0, time_ns, 0, length};
  for (size_t i = 0; i < length; i++)
    words[5 + i] = time_ns + i;
  return write_words(fake, words, 5 + length);
}

static void expect_next(void *owner, const struct record *record, void *context) {
  assert_non_null(owner);
  assert_int_equal(record->time_ns, ++last_time_ns);
  if (record->kind == RECORD_FORK)
    assert_int_equal(record->task.pid, last_time_ns);
  else
    assert_int_equal(record->sample.chain_length, last_time_ns % CHAIN_MAX);
  for (size_t i = 0; record->kind == RECORD_SAMPLE && i < record->sample.chain_length; i++)
    assert_int_equal(record->sample.chain[i], last_time_ns + i);
  if (context)
    write_record(context, last_time_ns + 1);
}

static void drain(struct fake_ring *keep_writing_to) {
  struct ordered_ring rings[RINGS];
  for (size_t i = 0; i < RINGS; i++)
    rings[i] = (struct ordered_ring){.ring = &fakes[i].ring, .attr = &attr, .owner = &fakes[i]};
  order_drain(rings, RINGS, scratch, expect_next, keep_writing_to);
}

UNIT_TEST(records_come_whole_and_in_order_however_the_rings_wrap) {
  uint64_t seed = 3, written = 0;
  start_rings((UINT64_C(1) << 32) - 4096);
  for (int round = 0; round < 2000; round++) {
    for (uint64_t left = unit_random(&seed) % 60; left--;)
      written += write_record(&fakes[unit_random(&seed) % RINGS], written + 1);
    drain(NULL);
    assert_int_equal(last_time_ns, written);
  }
  assert_true(written > 20000);
}

UNIT_TEST(a_drain_ends_although_records_keep_coming) {
  start_rings(0);
  write_record(&fakes[0], 1);
  drain(&fakes[1]);
  assert_int_equal(last_time_ns, 1);
  drain(NULL);
  assert_int_equal(last_time_ns, 2);
}

UNIT_TEST(a_damaged_ring_is_counted_and_spoils_no_other) {
  start_rings(0);
  uint64_t before = drops_total(DROP_BAD_RECORDS);
  write_words(&fakes[0], (uint64_t[]){header(PERF_RECORD_SAMPLE, 0), 1}, 2);
  write_words(&fakes[1], (uint64_t[]){header(PERF_RECORD_SAMPLE, 9), 1}, 2);
  write_words(&fakes[2], (uint64_t[]){header(PERF_RECORD_SAMPLE, 5), 0, 0, 0, UINT64_MAX}, 5);
  write_record(&fakes[2], 1);
  drain(NULL);
  assert_int_equal(drops_total(DROP_BAD_RECORDS) - before, 3);
  write_record(&fakes[0], 2);
  drain(NULL);
  assert_int_equal(last_time_ns, 2);
}

UNIT_TEST(a_build_id_flag_meant_for_another_listener_is_ignored) {
  uint64_t words[] = {header(PERF_RECORD_MMAP2, 10) | (uint64_t)PERF_RECORD_MISC_MMAP_BUILD_ID
                                                          << 32,
                      7,
                      0x1000,
                      0x1000,
                      0,
                      UINT64_C(1) << 32 | 8,
                      1234,
                      5,
                      0,
                      '/'};
  struct record record;
  assert_int_equal(record_decode(&(struct perf_event_attr){0}, words, sizeof words, &record), 0);
  assert_int_equal(record.mapping.file.build_id_size, 0);
  assert_int_equal(record.mapping.file.inode, 1234);
  assert_int_equal(
      record_decode(&(struct perf_event_attr){.build_id = 1}, words, sizeof words, &record), 0);
  assert_int_equal(record.mapping.file.build_id_size, 8);
  assert_int_equal(record_decode(&attr, words, sizeof words, &record), -EBADMSG);
}

UNIT_MAIN(cmocka_unit_test(records_come_whole_and_in_order_however_the_rings_wrap),
          cmocka_unit_test(a_drain_ends_although_records_keep_coming),
          cmocka_unit_test(a_damaged_ring_is_counted_and_spoils_no_other),
          cmocka_unit_test(a_build_id_flag_meant_for_another_listener_is_ignored))
