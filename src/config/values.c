#include "config/values.h"

#include "counters/text.h"

#include <errno.h>
#include <math.h>
#include <string.h>

static void *field_of(const struct assignment *assignment) {
  return (char *)assignment->options + assignment->key->offset;
}

/* Empty unless there is exactly one. */
static const char *only_text(const struct assignment *assignment) {
  return assignment->setting->value_count == 1 ? assignment->setting->values[0].text : "";
}

static bool text_to_real(const char *text, double least, double most, double *ret) {
  char *end;
  double number = strtod(text, &end);
  if (end == text || *text_skip_spaces(end) || !(number >= least && number <= most))
    return false;
  *ret = number;
  return true;
}

bool text_to_integer(const char *text, double least, double most, uint64_t *ret) {
  double number;
  if (!text_to_real(text, least, most, &number) || number != floor(number))
    return false;
  *ret = (uint64_t)number;
  return true;
}

int refuse(const struct assignment *assignment, const char *accepted) {
  return problem_set(assignment->why, -EINVAL, "expected %s", accepted);
}

int value_string(const struct assignment *assignment, size_t index, const char *accepted,
                 char **ret) {
  const struct setting *setting = assignment->setting;
  if (index >= setting->value_count || !setting->values[index].is_string)
    return refuse(assignment, accepted);
  size_t length;
  const char *text = text_trim(setting->values[index].text, &length);
  *ret = strndup(text, length);
  return *ret ? 0 : -ENOMEM;
}

int value_only_string(const struct assignment *assignment, const char *accepted, char **ret) {
  if (assignment->setting->value_count != 1)
    return refuse(assignment, accepted);
  return value_string(assignment, 0, accepted, ret);
}

int value_only_integer(const struct assignment *assignment, uint64_t *ret) {
  const struct key *key = assignment->key;
  if (text_to_integer(only_text(assignment), key->least, key->most, ret))
    return 0;
  return problem_set(assignment->why, -EINVAL, "expected a whole number from %.0f to %.0f",
                     key->least, key->most);
}

int assign_integer(const struct assignment *assignment) {
  return value_only_integer(assignment, field_of(assignment));
}

int assign_real(const struct assignment *assignment) {
  const struct key *key = assignment->key;
  if (text_to_real(only_text(assignment), key->least, key->most, field_of(assignment)))
    return 0;
  return problem_set(assignment->why, -EINVAL, "expected a number from %.15g to %.15g", key->least,
                     key->most);
}

int assign_boolean(const struct assignment *assignment) {
  static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
  for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
    if (text_is(only_text(assignment), words[i])) {
      *(bool *)field_of(assignment) = i % 2;
      return 0;
    }
  return refuse(assignment, "true or false");
}
