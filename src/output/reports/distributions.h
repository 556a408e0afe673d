/* A recording's latency histograms, ordered and bucketed for display. */
#pragma once

#include "output/reports/formats.h"

#define BUCKETS_MAX 96

struct distribution_kind {
  const char *key, *title, *heading; /* in JSON, over its table, and over its names */
  enum latency_kind kind;
  bool nanoseconds; /* or else cycles */
  bool tasks;       /* named by task */
};

extern const struct distribution_kind distribution_kinds[5];

/* The histograms of scope all that hold something: sources from the nearest to the farthest, and
 * tasks by their total time. The caller frees `*ret`. */
int distributions_list(const struct recording *recording, const struct distribution_kind *kind,
                       const char *only_task, struct latency **ret, size_t *ret_count);
/* The next histogram with the kind and name of `whole` and a narrower scope. Start `*position`
 * at 0. */
bool distribution_next_scope(const struct recording *recording, const struct latency *whole,
                             size_t *position, struct latency *ret);
/* What a source of loads is, in a few words. NULL for any other name. */
const char *distribution_meaning(const struct latency *latency);
/* "socket-0", "cpu-3" or "cgroup-PATH". */
void scope_label(struct scope scope, char *ret, size_t size);

/* NAN for an empty histogram. */
double distribution_quantile(const struct histogram *histogram, double quantile);

struct bucket {
  uint64_t bound; /* inclusive */
  uint64_t weight;
};

/* From the first bucket that holds something to the last, with bounds at each 2^k, and if `fine`
 * at each 1.5 x 2^k too. Returns how many. */
size_t distribution_buckets(const struct histogram *histogram, bool fine,
                            struct bucket ret[BUCKETS_MAX]);
