/* The spelling of an event: [PMU::]NAME[:MODIFIER]..., or perf's PMU/TERMS/[MODIFIERS]. */
#pragma once

#include "base/problem.h"

#include <stdbool.h>
#include <stdint.h>

#define EVENT_NAME_MAX 255

enum modifier {
  MODIFIER_USER,
  MODIFIER_KERNEL,
  MODIFIER_CMASK,
  MODIFIER_EDGE,
  MODIFIER_INVERT,
  MODIFIER_ANY_THREAD,
  MODIFIER_CONFIG1,
  MODIFIER_PRECISE,
  MODIFIER_PERIOD,
  MODIFIER_COUNT,
};

struct event_name {
  char pmu[EVENT_NAME_MAX + 1];  /* empty when none is named */
  char base[EVENT_NAME_MAX + 1]; /* the rest, less the modifiers above */
  bool is_terms;
  struct modifier_value {
    bool given;
    uint64_t value;
  } modifiers[MODIFIER_COUNT];
};

/* Spaces around the text are ignored. On -EINVAL, `problem` says what is accepted. */
int event_name_parse(const char *text, struct event_name *ret, struct problem *problem);
/* Checks the syntax alone, not that any CPU has the event. */
int event_name_check(const char *text, struct problem *problem);
/* Whether the base is a raw code, r19c or 0x19c. */
bool event_name_raw_code(const struct event_name *name, uint64_t *ret);
