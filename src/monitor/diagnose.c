/* monitor_diagnose: the monitor's own parts, taken only as far as opening their events. */
#include "bandwidth/bandwidth.h"
#include "base/clock.h"
#include "counters/counters.h"
#include "dso/symbolizer.h"
#include "latency/probe.h"
#include "monitor/monitor.h"
#include "monitor/sampler_list.h"
#include "monitor/wait_setting.h"

#include <string.h>

static int diagnose_counters(const struct options *options, struct catalog *catalog,
                             const struct cpu_list *cpus, struct diagnosis *features) {
  struct counters *counters;
  int error = counters_create(&options->counters, &options->target, catalog, &counters);
  if (error < 0)
    return error;
  struct sampler_demand demand;
  error = sampler_list_find_demand(options, &options->target, catalog, &demand);
  counters_share_with(counters, &demand);
  counters_read(counters, cpus, &(struct cgroup_list){0});
  counters_diagnose(counters, &features[FEATURE_COUNTERS], &features[FEATURE_TOPDOWN]);
  counters_describe_drill(counters, options->cgroup_globs.count > 0, &features[FEATURE_TOPDOWN]);
  counters_destroy(counters);
  return error;
}

static int diagnose_bandwidth(const struct options *options, const struct catalog *catalog,
                              const struct cpu_list *cpus, struct diagnosis *ret) {
  struct bandwidth *bandwidth;
  int error = bandwidth_create(options, catalog_cpu(catalog), &bandwidth);
  if (error < 0)
    return error;
  bandwidth_read(bandwidth, cpus);
  *ret = *bandwidth_diagnosis(bandwidth);
  bandwidth_destroy(bandwidth);
  return 0;
}

static int diagnose_samplers(const struct options *options, struct catalog *catalog,
                             const struct cpu_list *cpus, struct health *health) {
  struct sampler_list samplers;
  int error = sampler_list_init(&samplers, options, &options->target, catalog);
  if (error == 0) {
    sampler_list_follow(&samplers, cpus, NULL);
    sampler_list_describe(&samplers, health);
  }
  sampler_list_deinit(&samplers);
  return error;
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

static int diagnose_symbolizer(struct diagnosis *ret) {
  struct symbolizer *symbolizer;
  int error = symbolizer_create(MIB, 10 * NS_PER_S, &symbolizer);
  if (error < 0)
    return error;
  symbolizer_start(symbolizer);
  symbolizer_diagnose(symbolizer, ret);
  symbolizer_release(symbolizer);
  return 0;
}

int monitor_diagnose(const struct options *options, struct diagnosis ret[FEATURE_COUNT]) {
  struct health health = {0};
  struct cpu_list cpus;
  struct catalog *catalog = NULL;
  int error = cpus_select(&options->cpus, &cpus);
  if (error == 0)
    error = catalog_create(&options->counters, &catalog);
  if (error == 0)
    error = diagnose_counters(options, catalog, &cpus, health.features);
  if (error == 0)
    error = diagnose_bandwidth(options, catalog, &cpus, &health.features[FEATURE_BANDWIDTH]);
  if (error == 0)
    error = diagnose_samplers(options, catalog, &cpus, &health);
  if (error == 0 && options->stacks.enable)
    error = diagnose_symbolizer(&health.features[FEATURE_SYMBOLIZER]);
  if (error == 0 && options->probe)
    error = diagnose_probe(&cpus, &health.features[FEATURE_PROBE]);
  if (error == 0 && options->waits.enable) {
    struct wait_setting setting = wait_setting_from(options, &options->target, &cpus);
    waits_diagnose(&setting, &health.features[FEATURE_WAITS]);
  }
  catalog_destroy(catalog);
  memcpy(ret, health.features, sizeof health.features);
  return error;
}
