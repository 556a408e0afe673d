#include "counters/nearest.h"

#include "counters/dictionary.h"

#include <stdio.h>
#include <string.h>

/* Levenshtein's distance, one row at a time. */
static unsigned edit_distance(const char *a, const char *b) {
  unsigned row[EVENT_NAME_MAX + 1];
  size_t length = strnlen(b, EVENT_NAME_MAX);
  for (size_t j = 0; j <= length; j++)
    row[j] = j;
  for (; *a; a++) {
    unsigned diagonal = row[0]++;
    for (size_t j = 1; j <= length; j++) {
      unsigned replaced = diagonal + (dictionary_fold(*a) != dictionary_fold(b[j - 1]));
      diagonal = row[j];
      row[j] = SMALLER(replaced, SMALLER(row[j], row[j - 1]) + 1);
    }
  }
  return row[length];
}

void nearest_offer(struct nearest *nearest, const char *name) {
  struct near_name offer = {.distance = edit_distance(name, nearest->wanted)};
  if (offer.distance > strlen(nearest->wanted) / 3 + 1)
    return;
  size_t place = 0;
  for (size_t i = 0; i < nearest->count; i++) {
    if (dictionary_same_name(nearest->names[i].text, name))
      return;
    place += nearest->names[i].distance <= offer.distance;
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
