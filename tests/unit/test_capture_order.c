#include "unit.h"

#include "base/util.h"
#include "perfdata/order.h"

#include <errno.h>
#include <string.h>

#define CPUS 5

struct delivered {
  size_t count, inversions;
  uint64_t last_ns, last_sequence;
};

static int receive(const struct held_record *record, void *context) {
  struct delivered *delivered = context;
  if (record->copied)
    assert_memory_equal(record->bytes, &record->time_ns, sizeof record->time_ns);
  delivered->inversions +=
      record->time_ns < delivered->last_ns ||
      (record->time_ns == delivered->last_ns && record->sequence < delivered->last_sequence);
  delivered->last_ns = record->time_ns;
  delivered->last_sequence = record->sequence;
  delivered->count++;
  return 0;
}

static void add(struct order *order, uint64_t time_ns) {
  static const uint8_t lasting[sizeof time_ns];
  struct held_record record = {.time_ns = time_ns, .size = sizeof time_ns, .copied = time_ns % 2};
  record.bytes = record.copied ? (const uint8_t *)&time_ns : lasting;
  assert_int_equal(order_add(order, record), 0);
}

/* Time goes on while perf reads the rings, so rounds overlap. */
UNIT_TEST(rounds_come_out_in_order_and_are_not_kept) {
  struct delivered delivered = {0};
  struct order order;
  order_init(&order, MIB, receive, &delivered);
  uint64_t seed = 1, now_ns = 1, written_ns[CPUS] = {0};
  size_t added = 0, most_held = 0;
  for (int round = 0; round < 1000; round++) {
    for (int cpu = 0; cpu < CPUS; cpu++) {
      now_ns += unit_random(&seed) % 20;
      for (uint64_t at_ns = written_ns[cpu]; (at_ns += unit_random(&seed) % 8) < now_ns; added++)
        add(&order, at_ns);
      written_ns[cpu] = now_ns;
    }
    most_held = LARGER(most_held, order.count);
    assert_int_equal(order_end_round(&order), 0);
  }
  assert_int_equal(order_finish(&order), 0);
  assert_int_equal(delivered.count, added);
  assert_int_equal(delivered.inversions, 0);
  assert_true(most_held < added / 100);
  order_deinit(&order);
}

UNIT_TEST(without_rounds_the_cap_holds_and_latecomers_are_counted) {
  struct delivered delivered = {0};
  struct order order;
  order_init(&order, 16 * KIB, receive, &delivered);
  for (uint64_t time_ns = 100; time_ns < 10100; time_ns++) {
    add(&order, time_ns ^ 3);
    assert_true(order.bytes <= 16 * KIB);
  }
  assert_int_equal(order.late, 0);
  add(&order, 1);
  assert_int_equal(order_finish(&order), 0);
  assert_int_equal(delivered.count, 10001);
  assert_int_equal(order.late, 1);
  assert_int_equal(delivered.inversions, 1);
  order_deinit(&order);
}

static int refuse(__attribute__((unused)) const struct held_record *record, void *calls) {
  ++*(int *)calls;
  return -EIO;
}

UNIT_TEST(a_failure_ends_the_delivery) {
  int calls = 0;
  struct order order;
  order_init(&order, MIB, refuse, &calls);
  add(&order, 3);
  add(&order, 1);
  assert_int_equal(order_finish(&order), -EIO);
  assert_int_equal(calls, 1);
  order_deinit(&order);
}

UNIT_MAIN(cmocka_unit_test(rounds_come_out_in_order_and_are_not_kept),
          cmocka_unit_test(without_rounds_the_cap_holds_and_latecomers_are_counted),
          cmocka_unit_test(a_failure_ends_the_delivery))
