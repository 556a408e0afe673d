#include "counters/nearest.h"

#include "counters/dictionary.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define DISTANCE_MAX 8

/* Levenshtein's distance, one row at a time, or UINT_MAX as soon as it must exceed `limit`. */
static unsigned edit_distance(const char *a, const char *b, unsigned limit) {
  unsigned row[EVENT_NAME_MAX + 1];
  char folded[EVENT_NAME_MAX];
  size_t length = strnlen(b, EVENT_NAME_MAX);
  if (strlen(a) > length + limit || strlen(a) + limit < length)
    return UINT_MAX;
  row[0] = 0;
  for (size_t j = 1; j <= length; j++) {
    row[j] = j;
    folded[j - 1] = dictionary_fold(b[j - 1]);
  }
  for (; *a; a++) {
    char letter = dictionary_fold(*a);
    unsigned diagonal = row[0]++, least = row[0];
    for (size_t j = 1; j <= length; j++) {
      unsigned replaced = letter == folded[j - 1] ? diagonal : diagonal + 1;
      diagonal = row[j];
      row[j] = SMALLER(replaced, SMALLER(row[j], row[j - 1]) + 1);
      least = SMALLER(least, row[j]);
    }
    if (least > limit)
      return UINT_MAX;
  }
  return row[length];
}

void nearest_offer(struct nearest *nearest, const char *name) {
  unsigned limit = SMALLER(strlen(nearest->wanted) / 3 + 1, DISTANCE_MAX);
  struct near_name offer = {.distance = edit_distance(name, nearest->wanted, limit)};
  if (offer.distance > limit)
    return;
  size_t place = 0;
  for (size_t i = 0; i < nearest->count; i++) {
    if (dictionary_same_name(nearest->names[i].text, name))
      return;
    if (nearest->names[i].distance <= offer.distance)
      place++;
  }
  if (place == NEAREST_COUNT)
    return;
  nearest->count = SMALLER(nearest->count + 1, NEAREST_COUNT);
  memmove(&nearest->names[place + 1], &nearest->names[place],
          (nearest->count - place - 1) * sizeof offer);
  snprintf(offer.text, sizeof offer.text, "%s", name);
  nearest->names[place] = offer;
}

void nearest_format(const struct nearest *nearest, char *ret, size_t size) {
  ret[0] = '\0';
  for (size_t i = 0; i < nearest->count; i++) {
    size_t length = strlen(ret);
    snprintf(ret + length, size - length, "%s%s", i ? ", " : "", nearest->names[i].text);
  }
}
