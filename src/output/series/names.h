/* Text from outside as part of a series name. Only [A-Za-z0-9_] is safe with every writer: one
 * stray byte can fail a whole Prometheus scrape or forge a Graphite tag. */
#pragma once

#include "base/scope.h"
#include "output/series/ranking.h"

/* The size of each of collectd's name fields, NUL included. */
#define SERIES_NAME_SIZE 128
/* A plugin instance is SUBJECT-SCOPE, the subject being an event, a task or a load source. */
#define SUBJECT_NAME_SIZE 56
#define SCOPE_NAME_SIZE (SERIES_NAME_SIZE - SUBJECT_NAME_SIZE)

/* Both fit `text` into `size` bytes, of which there are at least 10. The first adds _HASH8 only
 * when it has to cut; the second whenever the text had to change at all. */
void name_reduce(const char *text, char *ret, size_t size);
void name_reduce_uniquely(const char *text, char *ret, size_t size);
/* Whether two texts differ at most in bytes that reduce to the same. */
bool names_reduce_alike(const char *a, const char *b);

void name_scope(struct scope scope, char ret[SCOPE_NAME_SIZE]);
void name_function(const struct profile *profile, const struct ranked_function *function,
                   char ret[SERIES_NAME_SIZE]);
void name_stack(const struct profile *profile, const struct ranked_stack *stack,
                char ret[SERIES_NAME_SIZE]);
