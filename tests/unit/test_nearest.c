#include "unit.h"

#include "counters/nearest.h"

static const char *offered(const char *wanted, const char *const *names, size_t count) {
  static char text[NEAREST_COUNT * (EVENT_NAME_MAX + 2)];
  struct nearest nearest = {.wanted = wanted};
  for (size_t i = 0; i < count; i++)
    nearest_offer(&nearest, names[i]);
  nearest_format(&nearest, text, sizeof text);
  return text;
}

UNIT_TEST(the_closest_come_first_and_each_once) {
  const char *names[] = {"L2_RQSTS.HIT",  "cycles",        "L2_RQSTS.MISS",
                         "l2_rqsts:miss", "L3_RQSTS.MISS", "L2_RQST.MIS"};
  assert_string_equal(offered("L2_RQSTS_MISS", names, ARRAY_LENGTH(names)),
                      "L2_RQSTS.MISS, L3_RQSTS.MISS, L2_RQST.MIS");
}

static bool is_offered(const char *wanted, const char *name) {
  return strcmp(offered(wanted, &name, 1), name) == 0;
}

UNIT_TEST(a_letter_may_be_wrong_missing_or_extra) {
  assert_true(is_offered("cycles", "cykles"));
  assert_true(is_offered("cycles", "cycle"));
  assert_true(is_offered("cycles", "ccycles"));
  assert_false(is_offered("cycles", "branches"));
}

UNIT_TEST(a_short_name_allows_few_mistakes_and_the_longest_allows_eight) {
  assert_true(is_offered("abcdef", "abcxyz"));
  assert_false(is_offered("abcdef", "abwxyz"));

  char wanted[EVENT_NAME_MAX + 1] = "", name[EVENT_NAME_MAX + 1] = "";
  memset(wanted, 'a', EVENT_NAME_MAX);
  memset(name, 'a', EVENT_NAME_MAX);
  memset(name, 'b', 8);
  assert_true(is_offered(wanted, name));
  name[8] = 'b';
  assert_false(is_offered(wanted, name));
  assert_true(is_offered(wanted, wanted + 8));
  assert_false(is_offered(wanted, wanted + 9));
}

UNIT_MAIN(cmocka_unit_test(the_closest_come_first_and_each_once),
          cmocka_unit_test(a_letter_may_be_wrong_missing_or_extra),
          cmocka_unit_test(a_short_name_allows_few_mistakes_and_the_longest_allows_eight))
