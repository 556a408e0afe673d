/* Picks the known names that are closest to a misspelt one. */
#pragma once

#include "counters/event_name.h"

#define NEAREST_COUNT 3

/* Start with `wanted` set and the rest zero. */
struct nearest {
  const char *wanted;
  size_t count;
  struct near_name {
    char text[EVENT_NAME_MAX + 1];
    unsigned distance;
  } names[NEAREST_COUNT]; /* the closest first */
};

void nearest_offer(struct nearest *nearest, const char *name);
/* "A, B, C", or "" when nothing came close. */
void nearest_format(const struct nearest *nearest, char *ret, size_t size);
