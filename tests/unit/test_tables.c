#include "unit.h"

#include "base/cursor.h"
#include "base/intern.h"
#include "base/table.h"

#include <errno.h>
#include <stdio.h>

#define KEYS 300

static bool is_odd(void *value, __attribute__((unused)) void *context) {
  return *(int *)value % 2;
}

UNIT_TEST(a_table_agrees_with_an_array_through_random_changes) {
  static int values[KEYS];
  void *expected[KEYS] = {0};
  struct table table = {0};
  uint64_t seed = 1;
  for (int step = 1; step <= 20000; step++) {
    size_t key = unit_random(&seed) % KEYS;
    values[key] = (int)key;
    if (unit_random(&seed) % 3) {
      assert_int_equal(table_put(&table, key, expected[key] = &values[key]), 0);
    } else {
      assert_ptr_equal(table_remove(&table, key), expected[key]);
      expected[key] = NULL;
    }
    if (step % 500)
      continue;
    table_remove_if(&table, is_odd, NULL);
    size_t count = 0, visited = 0;
    for (key = 0; key < KEYS; key++) {
      expected[key] = key % 2 ? NULL : expected[key];
      count += expected[key] != NULL;
      assert_ptr_equal(table_get(&table, key), expected[key]);
    }
    for (size_t position = 0; table_next(&table, &position);)
      visited++;
    assert_int_equal(table.count, count);
    assert_int_equal(visited, count);
  }
  table_deinit(&table);
}

UNIT_TEST(interned_keys_keep_their_ids_and_values_up_to_the_cap) {
  struct intern intern;
  intern_init(&intern, sizeof(uint32_t), 40000);
  char key[16];
  uint32_t id, count = 0;
  int result;
  while ((result = intern_add(&intern, key, (size_t)sprintf(key, "key %u", count), &id)) == 1) {
    assert_int_equal(id, count++);
    *(uint32_t *)intern_value(&intern, id) += id * 3;
  }
  assert_int_equal(result, -ENOSPC);
  assert_in_range(count, 500, 2000);
  for (uint32_t i = 0; i < count; i++) {
    assert_int_equal(intern_add(&intern, key, (size_t)sprintf(key, "key %u", i), &id), 0);
    assert_int_equal(id, i);
    assert_string_equal(intern_key(&intern, id, NULL), key);
    assert_int_equal(*(uint32_t *)intern_value(&intern, id), i * 3);
  }
  assert_false(intern_find(&intern, "key", 3, &id));
  intern_deinit(&intern);
}

UNIT_TEST(a_cursor_refuses_to_pass_its_end_and_stays_failed) {
  struct cursor cursor = cursor_over("abcdefgh", 8);
  assert_null(cursor_take(&cursor, UINT64_MAX / 4 + 2, 4));
  assert_int_equal(cursor_u32(&cursor), 0);
  cursor = cursor_over("ab\0cd", 5);
  assert_string_equal(cursor_string(&cursor), "ab");
  assert_false(cursor.overrun);
  assert_null(cursor_string(&cursor));
  assert_true(cursor.overrun);
}

UNIT_TEST(a_cursor_over_null_is_empty) {
  struct cursor cursor = cursor_over(NULL, 8);
  assert_non_null(cursor_take(&cursor, 0, 1));
  assert_null(cursor_string(&cursor));
  assert_true(cursor.overrun);
}

UNIT_MAIN(cmocka_unit_test(a_table_agrees_with_an_array_through_random_changes),
          cmocka_unit_test(interned_keys_keep_their_ids_and_values_up_to_the_cap),
          cmocka_unit_test(a_cursor_refuses_to_pass_its_end_and_stays_failed),
          cmocka_unit_test(a_cursor_over_null_is_empty))
