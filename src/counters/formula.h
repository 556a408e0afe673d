/* Arithmetic over named counts: numbers, + - * /, brackets, min(a, b), max(a, b) and less(a, b),
 * which is 1 or 0. A name that holds other characters than letters, digits and _ . : = goes in
 * braces. */
#pragma once

#include "base/array.h"
#include "base/problem.h"

#include <stdbool.h>

#define FORMULA_LENGTH_MAX 2000
#define FORMULA_DEPTH_MAX 32
#define FORMULA_NAMES_MAX 16

/* All zero is empty. */
struct formula {
  struct formula_step *steps; /* in postfix order */
  size_t step_count, step_capacity;
  struct string_list names; /* each once */
};

/* On -EINVAL, `problem` says where the text goes wrong. */
int formula_parse(const char *text, struct formula *ret, struct problem *problem);
void formula_deinit(struct formula *formula);
/* Checks the syntax alone, not that the names exist. */
int formula_check(const char *text, struct problem *problem);

static inline bool formula_is_one_name(const struct formula *formula) {
  return formula->step_count == 1 && formula->names.count == 1;
}

/* `values` matches `names`. NAN when a value is NAN, or on division by zero or overflow. */
double formula_evaluate(const struct formula *formula, const double *values);
