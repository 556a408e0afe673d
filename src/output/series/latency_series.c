#include "output/series/latency_series.h"

#include "base/util.h"
#include "latency/loads.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct layout {
  const char *plugin, *cumulative_plugin, *unit;
  unsigned first_power, last_power; /* of two, for the bounds */
  unsigned bounds_per_octave;
  int digits;
  size_t percentile_count;
  bool counts_slow;
};

static const struct layout layouts[] = {
    [LATENCY_MEMLOAD] = {.plugin = "cpustall_memload",
                         .cumulative_plugin = "cpustall_memload_hist",
                         .unit = "cycles",
                         .first_power = 3,
                         .last_power = 14,
                         .bounds_per_octave = 2,
                         .digits = 6,
                         .percentile_count = 4,
                         .counts_slow = true},
    [LATENCY_PROBE] = {.plugin = "cpustall_probe",
                       .cumulative_plugin = "cpustall_probe_hist",
                       .unit = "ns",
                       .first_power = 3,
                       .last_power = 14,
                       .bounds_per_octave = 2,
                       .digits = 6,
                       .percentile_count = 3},
    [LATENCY_TASK] = {.plugin = "cpustall_task",
                      .cumulative_plugin = "cpustall_task_hist",
                      .unit = "ns",
                      .first_power = 7,
                      .last_power = 36,
                      .bounds_per_octave = 1,
                      .digits = 12,
                      .percentile_count = 4,
                      .counts_slow = true},
};

static const struct {
  const char *name;
  double quantile;
  uint64_t least_samples; /* with fewer it would merely repeat the maximum */
} percentiles[] = {{"p50", 0.5, 1}, {"p90", 0.9, 1}, {"p99", 0.99, 100}, {"p999", 0.999, 1000}};

/* Without `inf`, whose index this is. */
static size_t bound_count(const struct layout *layout) {
  return (layout->last_power - layout->first_power) * layout->bounds_per_octave + 1;
}

static uint64_t bound_at(const struct layout *layout, size_t index) {
  uint64_t power = UINT64_C(1) << (layout->first_power + index / layout->bounds_per_octave);
  return index % layout->bounds_per_octave ? power + power / 2 : power;
}

bool latency_series_init(struct latency_series *series, enum latency_kind kind, const char *name,
                         enum scope_kind scope, const char *scope_name) {
  if (kind == LATENCY_MEMLOAD_CACHE)
    kind = LATENCY_MEMLOAD;
  if (kind >= ARRAY_LENGTH(layouts) || !layouts[kind].plugin)
    return false; /* it is for snapshots alone */
  bool in_full = kind != LATENCY_MEMLOAD || load_source_is_main(name);
  if (!in_full && scope != SCOPE_ALL)
    return false;
  *series = (struct latency_series){.kind = kind, .has_buckets = in_full && scope == SCOPE_ALL};
  series->counts_causes = kind == LATENCY_MEMLOAD && scope != SCOPE_CPU &&
                          (series->has_buckets || strcmp(name, "all") == 0);
  char *instance = series->plugin_instance;
  if (kind == LATENCY_PROBE) {
    snprintf(instance, SERIES_NAME_SIZE, "%s", name);
    return true;
  }
  name_reduce_uniquely(name, instance, SUBJECT_NAME_SIZE);
  size_t length = strlen(instance);
  snprintf(instance + length, SERIES_NAME_SIZE - length, "-%s", scope_name);
  return true;
}

void latency_series_end_interval(struct latency_series *series) {
  series->histogram = NULL;
  series->cache_histogram = NULL;
  memset(series->in_bucket, 0, sizeof series->in_bucket);
}

static void fill_buckets(struct latency_series *series) {
  const struct layout *layout = &layouts[series->kind];
  uint64_t low = 0;
  for (size_t bucket = 0, last = bound_count(layout); bucket <= last; bucket++) {
    uint64_t high = bucket < last ? bound_at(layout, bucket) : UINT64_MAX;
    series->in_bucket[bucket] = histogram_weight_within(series->histogram, low, high);
    low = high + 1;
  }
}

/* All restart together, so that rates of the buckets and of the sum still agree. */
static void accumulate(struct latency_series *series) {
  const struct histogram *histogram = series->histogram;
  size_t last = bound_count(&layouts[series->kind]);
  if (histogram->weight >= DERIVE_LIMIT - series->up_to_bound[last] ||
      !(histogram->weighted_sum < (double)(DERIVE_LIMIT - series->sum) / 2)) {
    memset(series->up_to_bound, 0, sizeof series->up_to_bound);
    series->sum = 0;
    return;
  }
  uint64_t so_far = 0;
  for (size_t bucket = 0; bucket <= last; bucket++) {
    so_far += series->in_bucket[bucket];
    series->up_to_bound[bucket] += so_far;
  }
  series->sum += (uint64_t)histogram->weighted_sum;
}

bool latency_series_take(struct latency_series *series, const struct latency *latency,
                         uint64_t now_ns) {
  bool is_cache = latency->kind == LATENCY_MEMLOAD_CACHE;
  const struct histogram **slot = is_cache ? &series->cache_histogram : &series->histogram;
  if (*slot)
    return false;
  *slot = latency->histogram;
  series->seen = true;
  series->last_sampled_ns = now_ns;
  if (series->has_buckets && !is_cache) {
    fill_buckets(series);
    accumulate(series);
  }
  return true;
}

static void send_percentiles(const struct latency_series *series, const struct histogram *histogram,
                             const char *prefix, struct sender *sender) {
  const struct layout *layout = &layouts[series->kind];
  struct family family = {layout->plugin, series->plugin_instance, "latency"};
  char name[32];
  for (size_t i = 0; i < layout->percentile_count; i++) {
    double value;
    if (histogram->samples < percentiles[i].least_samples ||
        !histogram_quantile(histogram, percentiles[i].quantile, &value))
      continue;
    stpcpy(stpcpy(stpcpy(stpcpy(name, prefix), percentiles[i].name), "_"), layout->unit);
    send_gauge(sender, family, name, value);
  }
  stpcpy(stpcpy(stpcpy(name, prefix), "max_"), layout->unit);
  send_gauge(sender, family, name, (double)histogram->max);
}

void latency_series_send_summary(const struct latency_series *series, struct sender *sender) {
  const struct layout *layout = &layouts[series->kind];
  const struct histogram *histogram = series->histogram;
  if (histogram)
    send_percentiles(series, histogram, "", sender);
  if (series->cache_histogram)
    send_percentiles(series, series->cache_histogram, "cache_", sender);
  struct family counts = {layout->plugin, series->plugin_instance, "count"};
  send_gauge(sender, counts, "samples", histogram ? (double)histogram->samples : 0);
  if (layout->counts_slow)
    send_gauge(sender, counts, "slow_samples", histogram ? (double)histogram->slow_samples : 0);
  if (!series->counts_causes)
    return;
  send_gauge(sender, counts, "stlb_miss_samples",
             histogram ? (double)histogram->stlb_miss_samples : 0);
  send_gauge(sender, counts, "locked_samples", histogram ? (double)histogram->locked_samples : 0);
}

void latency_series_send_buckets(const struct latency_series *series, struct sender *sender) {
  if (!series->has_buckets || !series->seen)
    return;
  const struct layout *layout = &layouts[series->kind];
  struct family buckets = {layout->plugin, series->plugin_instance, "bucket"};
  struct family totals = {layout->cumulative_plugin, series->plugin_instance, "derive"};
  for (size_t i = 0, last = bound_count(layout); i <= last; i++) {
    char bound[24] = "inf";
    if (i < last)
      snprintf(bound, sizeof bound, "%0*" PRIu64, layout->digits, bound_at(layout, i));
    send_gauge(sender, buckets, bound, (double)series->in_bucket[i]);
    send_derive(sender, totals, bound, series->up_to_bound[i]);
  }
  totals.type = "total_values";
  send_derive(sender, totals, "sum", series->sum);
}
