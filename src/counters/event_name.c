#include "counters/event_name.h"

#include "counters/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
  const char *key;
  uint64_t highest;
} modifiers[MODIFIER_COUNT] = {
    [MODIFIER_USER] = {"u", 1},
    [MODIFIER_KERNEL] = {"k", 1},
    [MODIFIER_CMASK] = {"c", 255},
    [MODIFIER_EDGE] = {"e", 1},
    [MODIFIER_INVERT] = {"i", 1},
    [MODIFIER_ANY_THREAD] = {"t", 1},
    [MODIFIER_CONFIG1] = {"config1", UINT64_MAX},
    [MODIFIER_PRECISE] = {"precise", 3},
    [MODIFIER_PERIOD] = {"period", INT64_MAX},
};

static void set_modifier(struct event_name *name, enum modifier modifier, uint64_t value) {
  name->modifiers[modifier].given = true;
  name->modifiers[modifier].value = value;
}

/* perf runs its letters together, as in cycles:upp. */
static bool take_perf_letters(struct event_name *name, const char *word) {
  if (word[strspn(word, "ukpUK")])
    return false;
  for (unsigned precise = 0; *word; word++) {
    if (*word == 'p')
      set_modifier(name, MODIFIER_PRECISE, precise < 3 ? ++precise : precise);
    else
      set_modifier(name, tolower(*word) == 'u' ? MODIFIER_USER : MODIFIER_KERNEL, 1);
  }
  return true;
}

/* Returns 1 when the word is a modifier, and 0 when it is part of the name. */
static int take_modifier(struct event_name *name, const char *word, struct problem *problem) {
  if (take_perf_letters(name, word))
    return 1;
  for (enum modifier modifier = 0; modifier < MODIFIER_COUNT; modifier++) {
    const char *key = modifiers[modifier].key;
    size_t length = strlen(key);
    if (strncasecmp(word, key, length) != 0)
      continue;
    /* Intel writes c1 for c=1. In capitals, E, I and C1 are unit masks. */
    const char *rest = word + length;
    bool is_short = length == 1 && islower(*word) && !rest[strspn(rest, "0123456789")];
    if (*rest != '=' && !is_short)
      continue;
    uint64_t value = 1;
    const char *digits = is_short ? rest : rest + 1;
    if (*rest && (!text_to_number(digits, &value) || value > modifiers[modifier].highest))
      return problem_set(problem, -EINVAL, "modifier %s takes a number from 0 to %" PRIu64, key,
                         modifiers[modifier].highest);
    set_modifier(name, modifier, value);
    return 1;
  }
  return 0;
}

static int take_words(struct event_name *name, char *words, struct problem *problem) {
  while (words) {
    char *word = strsep(&words, ":");
    if (!*word)
      return problem_set(problem, -EINVAL, "a colon must be followed by a unit mask or modifier");
    int taken = take_modifier(name, word, problem);
    if (taken < 0)
      return taken;
    if (!taken && name->is_terms)
      return problem_set(problem, -EINVAL, "\"%s\" is no modifier", word);
    size_t length = strlen(name->base);
    if (!taken)
      snprintf(name->base + length, sizeof name->base - length, ":%s", word);
  }
  return 0;
}

static int parse_terms(char *text, struct event_name *ret, struct problem *problem) {
  const char *pmu = strsep(&text, "/"), *terms = strsep(&text, "/");
  if (!text || !isalpha(*pmu) || !*terms || strchr(text, '/'))
    return problem_set(problem, -EINVAL, "expected PMU/TERMS/, as in cpu/event=0x9c,umask=1/");
  ret->is_terms = true;
  snprintf(ret->pmu, sizeof ret->pmu, "%s", pmu);
  snprintf(ret->base, sizeof ret->base, "%s", terms);
  if (!*text)
    return 0;
  return take_words(ret, *text == ':' ? text + 1 : text, problem);
}

static int parse_named(char *text, struct event_name *ret, struct problem *problem) {
  if (strchr(text, ','))
    return problem_set(problem, -EINVAL, "give each event of a group in quotes of its own");
  char *separator = strstr(text, "::");
  if (separator) {
    snprintf(ret->pmu, sizeof ret->pmu, "%.*s", (int)(separator - text), text);
    text = separator + 2;
  }
  if (!isalnum(*text))
    return problem_set(problem, -EINVAL,
                       "expected a name such as L2_RQSTS.MISS or cache-misses, or a code such as "
                       "r19c");
  snprintf(ret->base, sizeof ret->base, "%s", strsep(&text, ":"));
  return take_words(ret, text, problem);
}

int event_name_parse(const char *text, struct event_name *ret, struct problem *problem) {
  char copy[EVENT_NAME_MAX + 1];
  if (!text_copy_trimmed(copy, sizeof copy, text))
    return problem_set(problem, -EINVAL, "it is longer than %d characters", EVENT_NAME_MAX);
  for (const unsigned char *at = (const unsigned char *)copy; *at; at++)
    if (*at > 127 || (!isalnum(*at) && !strchr("_.:=-/,", *at)))
      return problem_set(problem, -EINVAL,
                         "an event is spelt with letters, digits and _ . : = - / , and no spaces");
  *ret = (struct event_name){0};
  return strchr(copy, '/') ? parse_terms(copy, ret, problem) : parse_named(copy, ret, problem);
}

int event_name_check(const char *text, struct problem *problem) {
  struct event_name name;
  return event_name_parse(text, &name, problem);
}

bool event_name_raw_code(const struct event_name *name, uint64_t *ret) {
  const char *digits = name->base;
  if (tolower(*digits) == 'r')
    digits++;
  if (strncasecmp(digits, "0x", 2) == 0)
    digits += 2;
  size_t length = strspn(digits, "0123456789abcdefABCDEF");
  if (digits == name->base || length == 0 || length > 16 || digits[length])
    return false;
  *ret = strtoull(digits, NULL, 16);
  return true;
}
