/* monitor_diagnose: the monitor's own parts, taken only as far as opening their events. */
#include "base/descriptor.h"
#include "counters/counters.h"
#include "latency/probe.h"
#include "monitor/monitor.h"
#include "monitor/sampling.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

static int diagnose_counters(const struct options *options, struct catalog *catalog,
                             const struct cpu_list *cpus, struct diagnosis *signals) {
  struct counters *counters;
  int error = counters_create(&options->counters, &options->target, catalog, &counters);
  if (error < 0)
    return error;
  counters_read(counters, cpus, &(struct cgroup_list){0});
  counters_diagnose(counters, &signals[SIGNAL_COUNTERS], &signals[SIGNAL_TOPDOWN]);
  counters_destroy(counters);
  return 0;
}

static int diagnose_sampling(const struct options *options, struct catalog *catalog,
                             const struct cpu_list *cpus, struct health *health) {
  CLEANUP_CLOSE int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
  if (epoll_fd < 0)
    return -errno;
  struct sampling *sampling;
  int error = sampling_create(options, &options->target, catalog, epoll_fd, NULL, &sampling);
  if (error < 0)
    return error;
  sampling_follow(sampling, cpus);
  sampling_describe(sampling, health, NULL);
  sampling_destroy(sampling);
  return 0;
}

static int diagnose_probe(const struct cpu_list *cpus, struct diagnosis *ret) {
  struct probe *probe;
  int error = probe_create(&probe);
  if (error < 0)
    return error;
  struct latencies unused;
  latencies_init(&unused, 16 * MIB);
  probe_run(probe, cpus, &unused);
  *ret = *probe_diagnosis(probe);
  latencies_deinit(&unused);
  probe_destroy(probe);
  return 0;
}

int monitor_diagnose(const struct options *options, struct diagnosis ret[SIGNAL_COUNT]) {
  struct health health = {0};
  struct cpu_list cpus;
  struct catalog *catalog = NULL;
  descriptors_raise_limit();
  int error = cpus_select(&options->cpus, &cpus);
  if (error == 0)
    error = catalog_create(&options->counters, &catalog);
  if (error == 0)
    error = diagnose_counters(options, catalog, &cpus, health.signals);
  if (error == 0)
    error = diagnose_sampling(options, catalog, &cpus, &health);
  if (error == 0 && options->probe)
    error = diagnose_probe(&cpus, &health.signals[SIGNAL_PROBE]);
  catalog_destroy(catalog);
  memcpy(ret, health.signals, sizeof health.signals);
  return error;
}
