/* The histograms of one span of time, each under a kind, a name and a scope. */
#pragma once

#include "base/intern.h"
#include "base/scope.h"
#include "latency/histogram.h"

enum latency_kind {
  LATENCY_MEMLOAD,       /* cycles, the whole load; named by source, or "all" */
  LATENCY_MEMLOAD_CACHE, /* cycles, the cache access alone, where the CPU gives it */
  LATENCY_PROBE,         /* ns; named "local-node-N"; scope all */
  LATENCY_TASK,          /* ns; named "DOMAIN.TASK" as the program wrote them, or "other" */
  LATENCY_TASK_MEMLOAD,  /* cycles, the loads made during a task; named as it; scope all */
};

#define LATENCY_NAME_MAX 255

struct latencies {
  struct intern entries;
};

/* Its pointers last until the next latencies_get. */
struct latency {
  enum latency_kind kind;
  const char *name;
  struct scope scope;
  const struct histogram *histogram;
};

void latencies_init(struct latencies *latencies, size_t max_bytes);
void latencies_deinit(struct latencies *latencies);

/* Adds an empty histogram if there is none yet. NULL past the cap, for the caller to count.
 * The pointer lasts until the next call. */
struct histogram *latencies_get(struct latencies *latencies, enum latency_kind kind,
                                const char *name, struct scope scope);
const struct histogram *latencies_find(const struct latencies *latencies, enum latency_kind kind,
                                       const char *name, struct scope scope);
size_t latencies_count(const struct latencies *latencies);
struct latency latencies_at(const struct latencies *latencies, size_t index);
/* Samples that do not fit are counted as drops. */
void latencies_merge(struct latencies *into, const struct latencies *from);
