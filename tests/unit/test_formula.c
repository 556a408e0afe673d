#include "unit.h"

#include "counters/event_name.h"
#include "counters/formula.h"

#include <errno.h>
#include <math.h>
#include <string.h>

static double evaluate(const char *text, double first, double second) {
  struct formula formula;
  struct problem problem;
  if (formula_parse(text, &formula, &problem) < 0)
    fail_msg("%s: %s", text, problem.text);
  double value = formula_evaluate(&formula, (double[]){first, second});
  formula_deinit(&formula);
  return value;
}

static void assert_names(const char *text, const char *first, const char *second) {
  struct formula formula;
  struct problem problem;
  assert_int_equal(formula_parse(text, &formula, &problem), 0);
  assert_int_equal(formula.names.count, 2);
  assert_string_equal(formula.names.items[0], first);
  assert_string_equal(formula.names.items[1], second);
  formula_deinit(&formula);
}

static void assert_refused(int (*check)(const char *, struct problem *), const char *text,
                           const char *cause) {
  struct problem problem = {""};
  if (check(text, &problem) != -EINVAL || !strstr(problem.text, cause))
    fail_msg("\"%s\" gave \"%s\"", text, problem.text);
}

UNIT_TEST(operators_bind_as_in_arithmetic) {
  assert_true(evaluate("1 + 2 * 3 - 4 / 8", 0, 0) == 6.5);
  assert_true(evaluate("8 - 4 - 2", 0, 0) == 2);
  assert_true(evaluate("8 / 4 / 2", 0, 0) == 1);
  assert_true(evaluate("-(a - b) * -.5e1", 7, 3) == 20);
  assert_true(evaluate("\tMAX(0, min(a, b)-1) + a\r\n", 7, 3) == 9);
}

UNIT_TEST(an_unknown_never_turns_into_a_number) {
  assert_true(isnan(evaluate("a / b", 1, 0)));
  assert_true(isnan(evaluate("1 / (a / b)", 1, 0)));
  assert_true(isnan(evaluate("max(0, a / b)", 0, 0)));
  assert_true(isnan(evaluate("min(a, b)", NAN, 1)));
  assert_true(isnan(evaluate("0 * a", NAN, 0)));
  assert_true(isnan(evaluate("1 / (a * a)", 1e200, 0)));
}

UNIT_TEST(a_hyphen_joins_only_perfs_names) {
  assert_names("L1-dcache-loads/branch-misses", "L1-dcache-loads", "branch-misses");
  assert_names("L2_RQSTS.REFERENCES-L2_RQSTS.MISS", "L2_RQSTS.REFERENCES", "L2_RQSTS.MISS");
  assert_names("cycles-1 - cycles:c=1*cycles", "cycles", "cycles:c=1");
  assert_names("{cpu/event=0x9c,umask=1/}/{ r3c }", "cpu/event=0x9c,umask=1/", "r3c");
}

UNIT_TEST(a_malformed_formula_says_where) {
  assert_refused(formula_check, "", "at the end");
  assert_refused(formula_check, "a * / b", "at character 5");
  assert_refused(formula_check, "(a + b", "an operator or )");
  assert_refused(formula_check, "1,000 * a", "at character 2");
  assert_refused(formula_check, "a b", "one of + - * /");
  assert_refused(formula_check, "sqrt(a)", "min, max and less");
  assert_refused(formula_check, "min(a)", "a comma");
  assert_refused(formula_check, "1e999", "a finite number");
  assert_refused(formula_check, "a+b+c+d+e+f+g+h+i+j+k+l+m+n+o+p+q", "more than 16 events");
}

static const char *nested(int depth) {
  static char text[FORMULA_LENGTH_MAX];
  char *at = text;
  for (int i = 0; i < depth; i++)
    at = stpcpy(at, "1+1*max(0,");
  at = stpcpy(at, "1+1*-a");
  while (depth-- > 0)
    at = stpcpy(at, ")");
  return text;
}

UNIT_TEST(the_deepest_formula_fits_the_stack) {
  assert_true(evaluate(nested(FORMULA_DEPTH_MAX), -1, 0) == FORMULA_DEPTH_MAX + 2);
  assert_refused(formula_check, nested(FORMULA_DEPTH_MAX + 1), "nest");
}

UNIT_TEST(modifiers_are_told_from_unit_masks) {
  struct event_name name;
  struct problem problem;
  assert_int_equal(event_name_parse(" snb::L2_LINES_IN:I:c=0x10:upp:E ", &name, &problem), 0);
  assert_string_equal(name.pmu, "snb");
  assert_string_equal(name.base, "L2_LINES_IN:I:E");
  assert_int_equal(name.modifiers[MODIFIER_CMASK].value, 16);
  assert_int_equal(name.modifiers[MODIFIER_PRECISE].value, 2);
  assert_true(name.modifiers[MODIFIER_USER].given && !name.modifiers[MODIFIER_INVERT].given);
}

UNIT_TEST(a_malformed_event_says_what_is_accepted) {
  assert_refused(event_name_check, "", "expected a name");
  assert_refused(event_name_check, "cycles instructions", "no spaces");
  assert_refused(event_name_check, "cycles,instructions", "quotes of its own");
  assert_refused(event_name_check, "cycles:", "a colon");
  assert_refused(event_name_check, "r3c:c=256", "from 0 to 255");
  assert_refused(event_name_check, "cpu/event=1", "PMU/TERMS/");
}

UNIT_MAIN(cmocka_unit_test(operators_bind_as_in_arithmetic),
          cmocka_unit_test(an_unknown_never_turns_into_a_number),
          cmocka_unit_test(a_hyphen_joins_only_perfs_names),
          cmocka_unit_test(a_malformed_formula_says_where),
          cmocka_unit_test(the_deepest_formula_fits_the_stack),
          cmocka_unit_test(modifiers_are_told_from_unit_masks),
          cmocka_unit_test(a_malformed_event_says_what_is_accepted))
