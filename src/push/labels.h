/* The labels by which Pyroscope finds a profile, as docs/pyroscope.md lists them. */
#pragma once

#include "base/array.h"
#include "base/problem.h"
#include "output/reports/services.h"
#include "output/series/names.h"

/* Pyroscope's default limit. */
#define LABEL_VALUE_MAX 2048

struct profile_labels {
  char event[SUBJECT_NAME_SIZE]; /* as in a series */
  const char *unit;
  char service[SERVICE_NAME_SIZE];
  char scopes[LABEL_VALUE_MAX + 1];
  const char *host, *cgroup; /* borrowed; empty when unknown */
};

/* Adds the operator's NAME=VALUE, unless Pyroscope would refuse it or the name is taken. */
int labels_add_own(struct string_list *own, const char *pair, struct problem *problem);

void labels_init(struct profile_labels *labels, const struct profile *profile, uint32_t event,
                 const char *cgroup, const char *host);
/* Calls `visit` for each label that has a value, which is valid UTF-8 and within the limit. */
typedef void label_visitor(const char *name, const char *value, void *context);
void labels_visit(const struct profile_labels *labels, const struct string_list *own,
                  label_visitor *visit, void *context);
