/* All the live sources together: keeps them open on the target as CPUs and cgroups come and go,
 * drains them in time order and adjusts their periods. One thread at a time uses it. */
#pragma once

#include "config/options.h"
#include "counters/catalog.h"
#include "monitor/analysis.h"
#include "output/interval.h"

struct sampling;

/* What the counters saw of the last interval. */
struct cycle_news {
  double ghz;      /* 0 when unknown */
  double coverage; /* of their group, which takes turns on the PMU whenever our samplers do */
};

/* Opens nothing yet. Rings wake `epoll_fd`, with the descriptor as the event's data. Without
 * `analysis`, events are opened but never enabled. All of the arguments outlive the result. */
int sampling_create(const struct options *options, const struct target *target,
                    struct catalog *catalog, int epoll_fd, struct analysis *analysis,
                    struct sampling **ret);
void sampling_destroy(struct sampling *sampling);

/* Opens what is not open, and reopens everything when the CPUs or the target have changed. */
void sampling_follow(struct sampling *sampling, const struct cpu_list *cpus);
/* With `flush`, also fetches the samples that the CPUs still hold. */
void sampling_drain(struct sampling *sampling, bool flush);
/* Call straight after a drain. */
void sampling_pace(struct sampling *sampling, double slowdown);
/* Call before sampling_follow, which reopens what this closes. */
void sampling_heed_cycles(struct sampling *sampling, struct cycle_news news);
void sampling_note_hangup(struct sampling *sampling, int fd);

/* Fills in the stacks and memloads signals and the frequency, and in `recording`, which may be
 * NULL, the loads' threshold and period. */
void sampling_describe(const struct sampling *sampling, struct health *health,
                       struct recording *recording);
