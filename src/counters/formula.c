#include "counters/formula.h"

#include "counters/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

/* Each level can hold a first argument, a sum and a product while the next is worked out. */
#define STACK_MAX (3 * (FORMULA_DEPTH_MAX + 1) + 1)

enum operation { NUMBER, NAME, ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, LESS };

struct formula_step {
  enum operation operation;
  unsigned name;
  double number;
};

struct parser {
  const char *text, *at;
  unsigned depth;
  struct formula formula;
  struct problem *problem;
};

static int parse_sum(struct parser *parser);

static int expected(struct parser *parser, const char *what) {
  if (!*parser->at)
    return problem_set(parser->problem, -EINVAL, "expected %s at the end", what);
  return problem_set(parser->problem, -EINVAL, "expected %s at character %td, \"%.20s\"", what,
                     parser->at - parser->text + 1, parser->at);
}

static char peek(struct parser *parser) {
  parser->at = text_skip_spaces(parser->at);
  return *parser->at;
}

static bool accept(struct parser *parser, char wanted) {
  if (peek(parser) != wanted)
    return false;
  parser->at++;
  return true;
}

static int emit(struct parser *parser, struct formula_step step) {
  struct formula *formula = &parser->formula;
  if (array_reserve(&formula->steps, &formula->step_capacity, formula->step_count + 1,
                    sizeof step) < 0)
    return -ENOMEM;
  formula->steps[formula->step_count++] = step;
  return 0;
}

static int emit_operation(struct parser *parser, enum operation operation) {
  return emit(parser, (struct formula_step){.operation = operation});
}

static int emit_name(struct parser *parser, const char *start, size_t length) {
  struct string_list *names = &parser->formula.names;
  CLEANUP_FREE char *name = strndup(start, length);
  if (!name)
    return -ENOMEM;
  unsigned index = 0;
  while (index < names->count && strcmp(names->items[index], name) != 0)
    index++;
  if (index == FORMULA_NAMES_MAX)
    return problem_set(parser->problem, -EINVAL, "it names more than %d events", FORMULA_NAMES_MAX);
  if (index == names->count && string_list_add(names, name) < 0)
    return -ENOMEM;
  return emit(parser, (struct formula_step){.operation = NAME, .name = index});
}

/* perf's generic names have hyphens and no other punctuation, as in L1-dcache-loads. Anywhere else
 * a hyphen subtracts. */
static size_t name_length(const char *text) {
  bool punctuated = false;
  for (size_t length = 0;; length++) {
    unsigned char next = text[length];
    if (next && strchr("_.:=", next))
      punctuated = true;
    else if (next == '-' ? punctuated || !isalpha((unsigned char)text[length + 1]) : !isalnum(next))
      return length;
  }
}

static int parse_braced_name(struct parser *parser) {
  peek(parser);
  const char *start = parser->at;
  size_t length = strcspn(start, " \t\r\n{}");
  parser->at += length;
  if (length == 0)
    return expected(parser, "an event");
  return accept(parser, '}') ? emit_name(parser, start, length) : expected(parser, "}");
}

static int parse_bracketed(struct parser *parser, char closer) {
  int error = parse_sum(parser);
  if (error < 0 || accept(parser, closer))
    return error;
  return expected(parser, closer == ')' ? "an operator or )" : "an operator or a comma");
}

static bool find_function(const char *name, size_t length, enum operation *ret) {
  static const struct {
    const char *name;
    enum operation operation;
  } functions[] = {{"min", MINIMUM}, {"max", MAXIMUM}, {"less", LESS}};
  for (size_t i = 0; i < ARRAY_LENGTH(functions); i++) {
    if (strlen(functions[i].name) == length && strncasecmp(name, functions[i].name, length) == 0) {
      *ret = functions[i].operation;
      return true;
    }
  }
  return false;
}

static int parse_name_or_call(struct parser *parser) {
  const char *start = parser->at;
  size_t length = name_length(start);
  parser->at += length;
  if (!accept(parser, '('))
    return emit_name(parser, start, length);
  enum operation operation;
  if (!find_function(start, length, &operation))
    return problem_set(parser->problem, -EINVAL,
                       "\"%.*s\" is no function; there are min, max and less", (int)length, start);
  int error = parse_bracketed(parser, ',');
  if (error == 0)
    error = parse_bracketed(parser, ')');
  return error < 0 ? error : emit_operation(parser, operation);
}

static int parse_number(struct parser *parser) {
  char *end;
  double number = strtod(parser->at, &end);
  if (end == parser->at || !isfinite(number))
    return expected(parser, "a finite number");
  parser->at = end;
  return emit(parser, (struct formula_step){.operation = NUMBER, .number = number});
}

static int parse_operand(struct parser *parser) {
  unsigned char first = peek(parser);
  if (isdigit(first) || first == '.')
    return parse_number(parser);
  if (isalpha(first) || first == '_')
    return parse_name_or_call(parser);
  if (accept(parser, '{'))
    return parse_braced_name(parser);
  if (accept(parser, '('))
    return parse_bracketed(parser, ')');
  return expected(parser, "a number, an event or (");
}

static int parse_signed(struct parser *parser) {
  bool negative = accept(parser, '-');
  int error = parse_operand(parser);
  if (error < 0 || !negative)
    return error;
  error = emit(parser, (struct formula_step){.operation = NUMBER, .number = -1});
  return error < 0 ? error : emit_operation(parser, MULTIPLY);
}

static int parse_product(struct parser *parser) {
  int error = parse_signed(parser);
  while (error == 0 && (peek(parser) == '*' || peek(parser) == '/')) {
    enum operation operation = *parser->at++ == '*' ? MULTIPLY : DIVIDE;
    error = parse_signed(parser);
    if (error == 0)
      error = emit_operation(parser, operation);
  }
  return error;
}

static int parse_sum(struct parser *parser) {
  if (parser->depth++ > FORMULA_DEPTH_MAX)
    return problem_set(parser->problem, -EINVAL, "its brackets nest more than %d deep",
                       FORMULA_DEPTH_MAX);
  int error = parse_product(parser);
  while (error == 0 && (peek(parser) == '+' || peek(parser) == '-')) {
    enum operation operation = *parser->at++ == '+' ? ADD : SUBTRACT;
    error = parse_product(parser);
    if (error == 0)
      error = emit_operation(parser, operation);
  }
  parser->depth--;
  return error;
}

int formula_parse(const char *text, struct formula *ret, struct problem *problem) {
  if (strlen(text) > FORMULA_LENGTH_MAX)
    return problem_set(problem, -EINVAL, "it is longer than %d characters", FORMULA_LENGTH_MAX);
  struct parser parser = {.text = text, .at = text, .problem = problem};
  int error = parse_sum(&parser);
  if (error == 0 && peek(&parser))
    error = expected(&parser, "one of + - * /");
  if (error == 0) {
    *ret = parser.formula;
    return 0;
  }
  formula_deinit(&parser.formula);
  return error == -ENOMEM ? problem_set(problem, error, "out of memory") : error;
}

void formula_deinit(struct formula *formula) {
  free(formula->steps);
  string_list_deinit(&formula->names);
  *formula = (struct formula){0};
}

int formula_check(const char *text, struct problem *problem) {
  struct formula formula = {0};
  int error = formula_parse(text, &formula, problem);
  formula_deinit(&formula);
  return error;
}

static double apply(enum operation operation, double left, double right) {
  switch (operation) {
  case ADD:
    return left + right;
  case SUBTRACT:
    return left - right;
  case MULTIPLY:
    return left * right;
  case DIVIDE:
    return right == 0 ? NAN : left / right;
  case MINIMUM:
    return SMALLER(left, right);
  case LESS:
    return left < right ? 1 : 0;
  default:
    return LARGER(left, right);
  }
}

double formula_evaluate(const struct formula *formula, const double *values) {
  double below[STACK_MAX], top = NAN;
  size_t height = 0;
  for (size_t i = 0; i < formula->step_count; i++) {
    const struct formula_step *step = &formula->steps[i];
    if (step->operation == NUMBER || step->operation == NAME) {
      below[height++] = top;
      top = step->operation == NUMBER ? step->number : values[step->name];
    } else if (height > 0) {
      top = apply(step->operation, below[--height], top);
    }
    /* At once, or min, max and division could turn an unknown into a number. */
    if (!isfinite(top))
      return NAN;
  }
  return top;
}
