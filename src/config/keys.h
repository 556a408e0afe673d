/* The keys of our block as tables, for rules.c to walk. */
#pragma once

#include "base/problem.h"
#include "config/options.h"
#include "config/setting.h"

struct key;

/* One setting on its way into the options. */
struct assignment {
  const struct key *key;
  const struct setting *setting;
  struct options *options;
  struct problem *why; /* for what is accepted, on -EINVAL */
};

struct key {
  const char *name; /* NULL ends a table */
  int (*assign)(const struct assignment *assignment);
  size_t offset;          /* of its field in the options, where `assign` serves several keys */
  double least, most;     /* of a number */
  const struct key *keys; /* of a block */
};

extern const struct key plugin_keys[];
