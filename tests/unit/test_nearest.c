#include "unit.h"

#include "counters/dictionary.h"

/* The search folds each letter that it looks at, so this measures its work without a clock. */
static size_t letters_read;
#define dictionary_fold(letter) (letters_read++, dictionary_fold(letter))
#include "counters/nearest.c" /* NOLINT(bugprone-suspicious-include) */

static const char *offered(const char *wanted, const char *const *names, size_t count) {
  static char text[NEAREST_COUNT * (EVENT_NAME_MAX + 2)];
  struct nearest nearest = {.wanted = wanted};
  letters_read = 0;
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

UNIT_TEST(a_name_that_is_far_from_a_long_one_is_given_up_early) {
  char wanted[EVENT_NAME_MAX + 1] = "", name[EVENT_NAME_MAX + 1] = "";
  memset(wanted, 'a', EVENT_NAME_MAX);
  assert_string_equal(offered(wanted, &(const char *){"L2_RQSTS.MISS"}, 1), "");
  assert_int_equal(letters_read, 0);

  memset(name, 'a', EVENT_NAME_MAX);
  memset(name, 'b', DISTANCE_MAX);
  assert_string_equal(offered(wanted, &(const char *){name}, 1), name);
  name[DISTANCE_MAX] = 'b';
  assert_string_equal(offered(wanted, &(const char *){name}, 1), "");
  assert_in_range(letters_read, 1, EVENT_NAME_MAX + DISTANCE_MAX + 1);
}

UNIT_MAIN(cmocka_unit_test(the_closest_come_first_and_each_once),
          cmocka_unit_test(a_name_that_is_far_from_a_long_one_is_given_up_early))
